#!/bin/bash
# What Ignition calls for a config's kernelArguments. It sets them as drover's node agent would, and restarts the host.
set -euo pipefail

arguments=()
while (($#)); do
  if [[ $1 == --should-exist ]]; then
    arguments+=("$2")
  elif [[ " $(</proc/cmdline) " == *" $2 "* ]]; then
    echo "the kernel argument $2 is the image's own, and cannot be removed" >&2
    exit 1
  fi
  shift 2
done
((${#arguments[@]})) || exit 0

# The text passes through a shell and then through GRUB's own. Keep this in step with the agent's `drop_in`.
text=${arguments[*]} for_grub='' is_quoted=0
for ((index = 0; index < ${#text}; index++)); do
  letter=${text:index:1}
  case $is_quoted$letter in
    ?\") is_quoted=$((1 - is_quoted)) ;;
    ?[[:space:]]) letter=' ' ;;
    ?[\$\\] | 0[\'\;\|\&\<\>\{\}\#]) for_grub+=\\ ;;
  esac
  for_grub+=$letter
done
((is_quoted == 0)) || { echo "a kernel argument has an open quote" >&2; exit 1; }
for_shell=${for_grub//\'/\'\\\'\'}

root=/run/drover-first-boot/root
drop_in=$root/etc/default/grub.d/zz-drover.cfg menu=$root/boot/grub/grub.cfg
mkdir $root
mount "$ROOT_DEVICE" $root
# update-grub would need the real root running. Until it first does, the menu is this one.
first=$(<$root/usr/lib/drover/grub.cfg)
wanted=${first/ \$arguments/" $for_grub"}
if [[ $(<$menu) == "$wanted" ]]; then
  umount $root
  exit
fi
printf '%s\n' '# Written by drover, from kernelArguments.' \
  "GRUB_CMDLINE_LINUX_DEFAULT=\"\$GRUB_CMDLINE_LINUX_DEFAULT \"'$for_shell'" >$drop_in
printf '%s\n' "$wanted" >$menu.new
sync
mv $menu.new $menu
# GRUB does not read the journal.
umount $root
echo "restarting with the config's kernel arguments" >/dev/console
systemctl reboot --force
sleep infinity
