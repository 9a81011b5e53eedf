//! An interrupt ends Arm's tools, and leaves no temporary file.

use crate::files;

const INTERRUPTED: i32 = 130;

#[cfg(unix)]
pub(super) fn handle() {
    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    use crate::children;

    // `nohup` ignores one signal and a shell's `&` another, and those choices must stand. Only Linux tells them.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let is_heeded = |&signal: &i32| mask.map_or(signal != SIGHUP, |ignored| ignored >> (signal - 1) & 1 == 0);
    let heeded = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(is_heeded);
    let Ok(mut signals) = signal_hook::iterator::Signals::new(heeded) else { return };
    *children::groups() = Some(Vec::new());
    std::thread::spawn(move || {
        signals.forever().next();
        let groups = children::groups();
        for group in groups.iter().flatten() {
            // It may just have ended.
            _ = killpg(Pid::from_raw(group.cast_signed()), Signal::SIGKILL);
        }
        files::abandon_and_exit(INTERRUPTED)
    });
}

/// The console itself interrupts the tools.
#[cfg(not(unix))]
pub(super) fn handle() {
    _ = ctrlc::set_handler(|| files::abandon_and_exit(INTERRUPTED));
}
