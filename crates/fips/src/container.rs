//! Applies the rules to one way of running an image.

use drover_manifest::printable;

use crate::file::File;
use crate::root::{shown, turns_go_module_off};
use crate::start::Attempt;
use crate::{Container, Exceptions, Finding, Launch, Root, Rule, Start};

impl Root {
    /// Judges a container's command and environment. [`Root::scan`] judges the image's programs.
    pub fn container(&self, name: &str, launch: &Launch, exceptions: &Exceptions) -> Container {
        let (exceptions, mut findings) = (self.applicable(exceptions), Vec::new());
        let Attempt { start, path, is_indirect } = self.attempt(launch);
        if let Start::CannotTell { reason } = &start {
            let (rule, message) = match is_indirect {
                true => (Rule::EntrypointIndirect, format!("{reason}, so what runs is not known")),
                false => (Rule::EntrypointUnknown, reason.clone()),
            };
            findings.push(Finding::new(rule, message, exceptions.excuses(&path, rule)));
        }
        // Whatever the container runs inherits its environment. The scan has reported what the image itself sets.
        if turns_go_module_off(&self.environment(&launch.env)) && !turns_go_module_off(&self.environment(&[]))
        {
            for (path, file) in self.files.iter() {
                if matches!(file, File::Program(program) if program.uses_go_module())
                    && !exceptions.skips(path)
                {
                    let rule = Rule::GoFIPSTurnedOff;
                    let message = format!("its GODEBUG turns Go's FIPS module off in {}", shown(path));
                    findings.push(Finding::new(rule, message, exceptions.excuses(path, rule)));
                }
            }
        }
        Container { name: printable(name), start, findings }
    }
}
