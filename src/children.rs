//! Running other programs so that an interrupt can end them.

use std::io;
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The process groups of the programs that are running. It is `None` unless someone will end them on an interrupt:
/// a program that has left our group no longer gets the terminal's Ctrl-C.
static GROUPS: Mutex<Option<Vec<u32>>> = Mutex::new(None);

/// While this is held, no program starts, and the end of none is noticed.
pub(crate) fn groups() -> MutexGuard<'static, Option<Vec<u32>>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`Command::output`].
pub(crate) fn output(command: &mut Command) -> io::Result<Output> {
    let child = {
        let mut groups = groups();
        // A group also holds what the program starts: the VGF converter is a script around another program.
        #[cfg(unix)]
        if groups.is_some() {
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        groups.iter_mut().for_each(|groups| groups.push(child.id()));
        child
    };
    let (group, output) = (child.id(), child.wait_with_output());
    groups().iter_mut().for_each(|groups| groups.retain(|&other| other != group));
    output
}
