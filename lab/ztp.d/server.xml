<domain type="qemu" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <name>server</name>
  <uuid>@system@</uuid>
  <memory unit="GiB">4</memory>
  <vcpu>2</vcpu>
  <os><type arch="x86_64" machine="q35">hvm</type>@loader@</os>
  <features><acpi/></features>
  <!-- Without AES, an unoptimised drover reads TLS at 100 kB/s. -->
  <cpu mode="custom" check="none">
    <model>qemu64</model>
    <feature policy="require" name="aes"/>
    <feature policy="require" name="pclmuldq"/>
    <feature policy="require" name="popcnt"/>
    <feature policy="require" name="ssse3"/>
    <feature policy="require" name="sse4.1"/>
    <feature policy="require" name="sse4.2"/>
    <feature policy="disable" name="svm"/>
  </cpu>
  <devices>
    <emulator>/run/qemu/usr/bin/qemu-system-x86_64</emulator>
    <!-- With UEFI it comes first, so only the site's hint keeps the install away from it. -->
    <disk type="file" device="disk">
      <driver type="raw"/>
      <source file="/run/rack/other.raw"/>
      <target dev="@other_disk@" bus="virtio"/>
      <serial>other</serial>
    </disk>
    <disk type="file" device="disk">
      <driver type="raw" cache="unsafe"/>
      <source file="/run/rack/root.raw"/>
      <target dev="vdb" bus="virtio"/>
      <serial>chosen</serial>
    </disk>
    <serial type="file"><source path="/run/rack/console.log" append="on"/></serial>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
    <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
  </devices>
  <!-- This libvirt cannot forward ports. -->
  <qemu:commandline>
    <qemu:arg value="-netdev"/>
    <qemu:arg value="user,id=rack,ipv6=off,net=192.0.2.0/24,host=@hub@,hostfwd=tcp:@address@:2222-@address@:22,hostfwd=tcp:@address@:6443-@address@:6443"/>
    <qemu:arg value="-device"/>
    <qemu:arg value="virtio-net-pci,netdev=rack,mac=@mac@,bus=pcie.0,addr=0x10,romfile="/>
  </qemu:commandline>
</domain>
