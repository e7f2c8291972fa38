//! The real host's logic on a scratch root. Every program is a mock, which prints what its manual shows.

use std::fs;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const PAGES: [&str; 4] = ["hugepagesz=1G", "hugepages=8", "hugepagesz=2M", "hugepages=8"];

#[derive(Clone, Default)]
struct MockPrograms {
    /// By the start of a command line. The last that fits wins.
    answers: Arc<Mutex<Vec<(String, String)>>>,
    /// The commands that had no answer, which are those that change something.
    calls: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Programs for MockPrograms {
    async fn run(&self, words: &[&str], input: &[u8]) -> Result<String, Error> {
        let line = words.join(" ");
        let fits =
            |asked: &str| asked.strip_suffix('*').map_or(line == asked, |start| line.starts_with(start));
        if let Some((_, answer)) = self.answers.lock().iter().rfind(|(asked, _)| fits(asked)) {
            return Ok(answer.clone());
        }
        let input = String::from_utf8_lossy(input);
        self.calls.lock().push(if input.is_empty() { line } else { format!("{line} < {input}") });
        Ok(String::new())
    }
}

struct Scratch {
    root: TempDir,
    mocks: MockPrograms,
    system: System,
}

impl Scratch {
    fn with(paths: &[&str]) -> Self {
        let (root, mocks) = (TempDir::new().unwrap(), MockPrograms::default());
        let settings = Settings { kubelet_healthz: ([127, 0, 0, 1], 0).into(), deadline: Duration::ZERO };
        let disk = Arc::new(Disk::owned_by_caller(root.path()).unwrap());
        let scratch =
            Self { system: System { disk, programs: Box::new(mocks.clone()), settings }, root, mocks };
        paths.iter().for_each(|path| scratch.write(path, ""));
        scratch.answer("systemctl show*", "LoadState=not-found\nActiveState=inactive\n");
        scratch.boot("ro quiet");
        scratch
    }

    fn write(&self, path: &str, text: &str) {
        self.system.disk.keep(path, 0o644, &mut text.as_bytes()).unwrap();
    }

    fn boot(&self, line: &str) {
        self.write("/proc/cmdline", line);
        let before = self.system.this_boot().unwrap_or_default();
        self.write("/proc/sys/kernel/random/boot_id", &format!("{before}1"));
    }

    fn answer(&self, asked: &str, answer: impl ToString) {
        self.mocks.answers.lock().push((asked.to_owned(), answer.to_string()));
    }

    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.mocks.calls.lock())
    }

    async fn stage(&self, spec: &Value) -> Vec<String> {
        self.system.stage(&BootSettings::of(&parsed(spec))).await.unwrap();
        self.calls()
    }

    async fn lacks(&self, spec: &Value) -> Vec<&'static str> {
        let wanted = BootSettings::of(&parsed(spec));
        wanted.differences(&self.system.booted_for(&wanted).await.unwrap())
    }

    async fn assess(&self, spec: &Value) -> Assessment {
        let plan = self.system.disk.plan("new", &parsed(spec)).unwrap();
        let cost = Disruption::of(&BootSettings::default(), &BootSettings::default(), &plan.changes);
        self.system.assess(&plan, cost).await.unwrap()
    }
}

fn parsed(spec: &Value) -> MachineConfigSpec {
    serde_json::from_value(spec.clone()).unwrap()
}

fn ignition(section: &str, value: Value) -> Value {
    json!({"config": {"ignition": {"version": "3.5.0"}, section: value}})
}

#[tokio::test]
async fn an_empty_config_costs_a_host_nothing_and_what_it_cannot_do_is_refused_by_name() {
    let host = Scratch::with(&["/usr/sbin/update-grub", "/etc/ssh/sshd_config"]);
    assert_eq!(host.assess(&json!({})).await, Assessment::default());
    assert_eq!(host.stage(&json!({})).await, [""; 0]);
    assert!(!host.root.path().join("var").exists());

    let users = json!({"users": [{"name": "core", "passwordHash": "x", "sshAuthorizedKeys": ["k"]}]});
    let spec = json!({
        "kernelArguments": ["a"], "kernelType": "realtime", "extensions": ["usbguard"], "fips": true,
        "osImageURL": "os.example/a", "baseOSExtensionsContainerImage": "os.example/b",
        "config": ignition("passwd", users)["config"],
    });
    let refusals = host.assess(&spec).await.refusals.join("\n");
    for field in spec.as_object().unwrap().keys().filter(|field| *field != "config") {
        assert!(refusals.contains(&format!("`{field}`")), "{field} in {refusals}");
    }
    assert!(refusals.contains("no user `core`") && refusals.contains("sshd would not read"), "{refusals}");
    host.write("/proc/sys/crypto/fips_enabled", "1\n");
    assert_eq!(host.assess(&json!({"fips": true})).await, Assessment::default());
    assert_eq!(host.lacks(&json!({})).await, [""; 0]);

    host.write("/var/lib/rancher/k3s/agent/a", "");
    assert!(host.system.check_is_node().await.unwrap_err().to_string().starts_with("the host runs k3s"));
}

#[tokio::test]
async fn cri_os_files_cost_a_containerd_host_nothing() {
    let host = Scratch::with(&[]);
    let spec = ignition("storage", json!({"files": [{"path": "/etc/containers/registries.conf"}]}));
    assert_eq!(host.assess(&spec).await.cost, Disruption::default());
    host.answer("systemctl show*", "LoadState=loaded\nActiveState=active\n");
    assert_eq!(host.assess(&spec).await.cost.to_string(), "a drain, reload crio.service, and no reboot");
}

#[tokio::test]
async fn a_policy_does_not_start_a_unit_that_the_config_disables() {
    let host = Scratch::with(&[]);
    let unit = json!({"name": "a.service", "enabled": false, "contents": "[Service]\nExecStart=true\n"});
    let plan = host.system.disk.plan("new", &parsed(&ignition("systemd", json!({"units": [unit]})))).unwrap();
    let cost =
        Disruption { services: vec![ServiceAction::Restart("a.service".into())], ..Disruption::default() };
    assert_eq!(host.system.assess(&plan, cost.clone()).await.unwrap().cost, Disruption::default());
    host.answer("systemctl show*", "LoadState=loaded\nActiveState=active\n");
    assert_eq!(host.system.assess(&plan, cost.clone()).await.unwrap().cost, cost);
}

#[tokio::test]
async fn grub_is_set_again_if_a_boot_has_lost_the_arguments() {
    let host = Scratch::with(&["/usr/sbin/update-grub", "/boot/grub/grub.cfg"]);
    let (spec, drop_in) =
        (json!({"kernelArguments": PAGES}), host.root.path().join("etc/default/grub.d/zz-drover.cfg"));
    assert_eq!(host.stage(&spec).await, ["update-grub"]);
    assert!(fs::read_to_string(&drop_in).unwrap().contains(&PAGES.join(" ")));
    assert_eq!(host.stage(&spec).await, [""; 0]);
    host.boot("ro quiet");
    assert_eq!(host.lacks(&spec).await, ["kernelArguments"]);
    assert_eq!(host.stage(&spec).await, ["update-grub"]);
    host.boot(&format!("ro quiet {}", PAGES.join(" ")));
    assert_eq!((host.lacks(&spec).await, host.stage(&spec).await), (vec![], vec![]));
    assert_eq!(host.lacks(&json!({})).await, ["kernelArguments"]);
    assert_eq!(host.stage(&json!({})).await, ["update-grub"]);
    assert!(!drop_in.exists());
}

#[tokio::test]
async fn arguments_that_a_first_boot_has_set_cost_nothing_and_leave_with_their_config() {
    let spec = json!({"kernelArguments": ["a=1", "quiet"]});
    let host = Scratch::with(&["/usr/sbin/update-grub", "/boot/grub/grub.cfg"]);
    let drop_in = "# Written by drover, from kernelArguments.\n\
                   GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT \"'a=1 quiet'\n";
    host.write("/etc/default/grub.d/zz-drover.cfg", drop_in);
    host.boot("ro quiet a=1 quiet");
    assert_eq!((host.lacks(&spec).await, host.stage(&spec).await), (vec![], vec![]));

    assert_eq!(host.lacks(&json!({})).await, ["kernelArguments"]);
    assert_eq!(host.stage(&json!({})).await, ["update-grub"]);
    host.boot("ro quiet");
    assert_eq!(host.lacks(&json!({})).await, [""; 0]);
}

#[tokio::test]
async fn grubby_keeps_repeats_and_the_hosts_own_argument_of_the_same_key() {
    let host = Scratch::with(&["/usr/sbin/grubby"]);
    let entry = |line| format!("index=0\nkernel=\"/boot/vmlinuz\"\nargs=\"{line}\"\nroot=\"/dev/a\"\n");
    host.boot("ro console=tty0");
    host.answer("grubby --info=DEFAULT", entry("ro console=tty0"));
    let calls = host.stage(&json!({"kernelArguments": ["console=ttyS0", "a a"]})).await;
    assert_eq!(calls, ["grubby --update-kernel=ALL --args=console=tty0 console=ttyS0 a a"]);
    host.answer("grubby --info=DEFAULT", entry("ro console=tty0 console=ttyS0 a a"));
    let calls = host.stage(&json!({})).await;
    assert_eq!(calls, ["grubby --update-kernel=ALL --remove-args=console a a --args=console=tty0"]);
    let refusals = host.assess(&json!({"kernelArguments": ["dyndbg=+p", "memmap=1G$4G"]})).await.refusals;
    assert!(matches!(&refusals[..], [only] if only.contains("memmap")), "{refusals:?}");
}

#[tokio::test]
async fn rpm_ostree_takes_every_boot_field_and_gives_the_hosts_own_back() {
    let host = Scratch::with(&["/run/ostree-booted", "/usr/bin/rpm-ostree", "/usr/bin/bootc"]);
    let own =
        json!({"booted": true, "container-image-reference": "ostree-image-signed:docker://os.example/own"});
    host.answer("rpm-ostree status --json", json!({"deployments": [{"staged": true}, own]}));
    host.answer("rpm-ostree kargs", "ro quiet\n");
    let spec = json!({
        "osImageURL": "os.example/new", "kernelType": "realtime", "extensions": ["usbguard"], "kernelArguments": ["a", "a"],
    });
    assert_eq!(host.assess(&spec).await.refusals, [""; 0]);
    let default = "kernel kernel-core kernel-modules kernel-modules-core kernel-modules-extra";
    let realtime = ["kernel-rt-core", "kernel-rt-modules", "kernel-rt-modules-extra"];
    let each = |option| realtime.map(|package| format!("{option}={package}")).join(" ");
    let expected = [
        "rpm-ostree cleanup --pending",
        "rpm-ostree rebase --bypass-driver ostree-unverified-registry:os.example/new",
        &format!("rpm-ostree override remove {default} {}", each("--install")),
        "rpm-ostree install --allow-inactive usbguard",
        "rpm-ostree kargs --append=a --append=a",
    ];
    assert_eq!(host.stage(&spec).await, expected);
    assert_eq!(host.lacks(&spec).await, ["kernelArguments", "kernelType", "extensions", "osImageURL"]);

    host.boot("ro quiet a a");
    let packages = [&realtime[..], &["usbguard", "by-hand"]].concat();
    let reference = "ostree-unverified-registry:os.example/new";
    let new = json!({"booted": true, "container-image-reference": reference, "requested-packages": packages});
    host.answer("rpm-ostree status --json", json!({"deployments": [new]}));
    host.answer("rpm-ostree kargs", "ro quiet a a\n");
    assert_eq!(host.lacks(&spec).await, [""; 0]);
    host.system.conclude().await.unwrap();
    let expected = [
        &format!("rpm-ostree override reset {default} {}", each("--uninstall")),
        "rpm-ostree uninstall usbguard",
        "rpm-ostree rebase --bypass-driver ostree-image-signed:docker://os.example/own",
        "rpm-ostree kargs --delete-if-present=a --delete-if-present=a",
    ];
    assert_eq!(host.stage(&json!({})).await, expected);
}

#[tokio::test]
async fn bootc_switches_images_and_calls_off_one_that_is_staged() {
    let host = Scratch::with(&["/run/ostree-booted", "/usr/bin/bootc", "/usr/bin/ostree"]);
    let entry = |image| json!({"image": {"image": {"image": image, "transport": "registry", "signature": "containerPolicy"}}});
    let status = |staged| json!({"kind": "BootcHost", "status": {"staged": staged, "booted": entry("os.example/own")}});
    let switch = |words| [format!("bootc switch {words} --enforce-container-sigpolicy")];
    host.answer("bootc status --format=json", status(Value::Null));
    assert_eq!(host.stage(&json!({"osImageURL": "os.example/new"})).await, switch("os.example/new"));
    host.answer("bootc status --format=json", status(entry("os.example/new")));
    assert_eq!(host.stage(&json!({})).await, switch("--transport=registry os.example/own"));
}

#[tokio::test]
async fn ostree_goes_back_without_the_argument_that_it_would_inherit() {
    let host = Scratch::with(&["/run/ostree-booted", "/usr/bin/ostree"]);
    let status = |now| {
        format!("* os 12ab.0\n    origin refspec: {now}\n  os 34cd.0 (rollback)\n    origin refspec: v0\n")
    };
    let deploy = "ostree admin deploy --stage --os=os --karg-none --karg-append=rw";
    host.answer("ostree rev-parse*", "12ab\n");
    host.answer("ostree admin status", status("v1"));
    host.boot("BOOT_IMAGE=/a rw ostree=/b");
    let calls = host.stage(&json!({"osImageURL": "v2", "kernelArguments": ["x"]})).await;
    assert_eq!(calls, [format!("{deploy} --karg-append=x v2")]);
    host.answer("ostree admin status", status("v2"));
    host.boot("BOOT_IMAGE=/a rw x ostree=/c");
    assert_eq!(host.stage(&json!({})).await, [format!("{deploy} v1")]);
}

#[tokio::test]
async fn files_are_labelled_and_a_password_is_set_through_a_pipe_and_given_back() {
    let host = Scratch::with(&["/sys/fs/selinux/enforce"]);
    host.write("/etc/shadow", "root:own:1::::::\n");
    let spec = parsed(&ignition("passwd", json!({"users": [{"name": "root", "passwordHash": "$6$new"}]})));
    host.system.absorb(&spec, &["/etc/a b".to_owned()]).await.unwrap();
    assert_eq!(
        host.calls(),
        ["restorecon -i -0 -f - < /etc\0/etc/a b\0", "chpasswd --encrypted < root:$6$new\n"]
    );
    host.write("/etc/shadow", "root:$6$new:1::::::\n");
    host.system.absorb(&spec, &[]).await.unwrap();
    host.system.absorb(&parsed(&json!({})), &[]).await.unwrap();
    assert_eq!(host.calls(), ["chpasswd --encrypted < root:own\n"]);
}

#[tokio::test]
async fn a_record_of_version_1_is_read_and_a_newer_one_is_refused() {
    let host = Scratch::with(&[]);
    host.write(record::FILE, include_str!("../../tests/host-v1.json"));
    host.system.save(&host.system.record().unwrap()).unwrap();
    let read = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(
        read(&host.system.disk.text(record::FILE).unwrap().unwrap()),
        read(include_str!("../../tests/host-v1.json"))
    );
    host.write(record::FILE, r#"{"version": 2}"#);
    assert!(host.system.record().unwrap_err().to_string().contains("it has version 2"));
}
