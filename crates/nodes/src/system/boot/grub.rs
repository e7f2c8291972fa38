//! Kernel arguments on hosts that are made of packages.

use crate::system::arguments::{Ledger, words};
use crate::system::record::Record;
use crate::system::{Error, System};

pub(super) const MENU: &str = "/boot/grub/grub.cfg";

/// It sorts after the files of cloud images, which set the variable without keeping its value.
const DROP_IN: &str = "/etc/default/grub.d/zz-drover.cfg";

/// Stands for the ID of the boot that ended in the initramfs, once it had set the arguments.
const FIRST_BOOT: &str = "first";

const DROP_IN_START: &str = "# Written by drover, from kernelArguments.\n\
                             GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT \"'";

/// The text passes through a shell and then through GRUB's own. The recovery entries do not get this variable.
/// The host image writes the same file at a first boot.
fn drop_in(arguments: &[String]) -> String {
    let (mut for_grub, mut is_quoted) = (String::new(), false);
    for letter in arguments.join(" ").chars() {
        is_quoted ^= letter == '"';
        if if is_quoted { "$\\" } else { "$\\';|&<>{}#" }.contains(letter) {
            for_grub.push('\\');
        }
        for_grub.push(letter);
    }
    let for_shell = for_grub.replace('\'', r"'\''");
    format!("{DROP_IN_START}{for_shell}'\n")
}

/// The reverse of [`drop_in`], or `None` if it has not made this text.
fn arguments_in(text: &str) -> Option<Vec<String>> {
    let for_grub = text.strip_prefix(DROP_IN_START)?.strip_suffix("'\n")?.replace(r"'\''", "'");
    let (mut letters, mut line) = (for_grub.chars(), String::new());
    while let Some(letter) = letters.next() {
        line.push(if letter == '\\' { letters.next()? } else { letter });
    }
    Some(words(&[line]))
}

fn key(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(key, _)| key)
}

/// grubby puts keys into regular expressions, and values into entries in which GRUB expands variables.
pub(super) fn suits_grubby(argument: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    key(argument).chars().all(is_plain) && !argument.contains([' ', '$', '\\'])
}

impl System {
    /// The record of a host that has none. Arguments that its first boot has set are a config's, and not its own.
    pub(in crate::system) fn first_record(&self) -> Result<Record, Error> {
        let mut record = Record::default();
        if let Some(arguments) = self.disk.text(DROP_IN)?.as_deref().and_then(arguments_in) {
            record.arguments.take_over(&arguments, &self.command_line()?);
            (record.staged.kernel_arguments, record.staged_in) = (arguments, Some(FIRST_BOOT.to_owned()));
        }
        Ok(record)
    }

    pub(super) async fn stage_with_update_grub(&self, arguments: &[String]) -> Result<(), Error> {
        match arguments {
            [] => self.disk.discard(DROP_IN)?,
            _ => self.disk.keep(DROP_IN, 0o644, &mut drop_in(arguments).as_bytes())?,
        }
        self.call(&["update-grub"]).await.map(drop)
    }

    /// grubby drops every argument that has the key of a new one, so the host's own are given again.
    pub(super) async fn stage_with_grubby(&self, ledger: &Ledger, arguments: &[String]) -> Result<(), Error> {
        let entry = self.call(&["grubby", "--info=DEFAULT"]).await?;
        let line = entry.lines().find_map(|line| line.strip_prefix("args=\"")?.strip_suffix('"'));
        let (own, added) = ledger.part(&words(&[line.ok_or(Error::Output("grubby --info"))?]));
        let is_touched = |word: &&String| added.iter().chain(arguments).any(|ours| key(ours) == key(word));
        let coming: Vec<_> = own.iter().filter(is_touched).chain(arguments).cloned().collect();
        // By key, since grubby would take a value for a regular expression.
        let leaving: Vec<_> = added.iter().map(|word| key(word).to_owned()).collect();
        let lists =
            [("--remove-args", leaving), ("--args", coming)].into_iter().filter(|(_, list)| !list.is_empty());
        let options: Vec<_> = lists.map(|(option, list)| format!("{option}={}", list.join(" "))).collect();
        if !options.is_empty() {
            self.call_with(&["grubby", "--update-kernel=ALL"], &options).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_stay_text_in_the_shell_and_in_grub() {
        let text = drop_in(&words(&["memmap=1G$4G a='`echo`;b dyndbg=\"x; y\""]));
        let script =
            format!("GRUB_CMDLINE_LINUX_DEFAULT=quiet\n{text}printf %s \"$GRUB_CMDLINE_LINUX_DEFAULT\"");
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), r#"quiet memmap=1G\$4G a=\'`echo`\;b dyndbg="x; y""#);
    }

    #[test]
    fn only_a_drop_in_of_drovers_is_read_back() {
        let arguments = words(&["memmap=1G$4G a='`echo`;b\\ dyndbg=\"x; $y\" a a"]);
        assert_eq!(arguments_in(&drop_in(&arguments)), Some(arguments));
        assert_eq!(arguments_in("GRUB_CMDLINE_LINUX_DEFAULT='a'\n"), None);
    }
}
