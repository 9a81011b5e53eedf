//! Results go to standard output; messages and progress go to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::data::Data;
use crate::error::{Diagnostic, Error, Result};

/// Prints `text` as it is. A reader that has seen enough, such as `head`, is no error.
pub(super) fn print(text: impl Display) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::writing("the output".as_ref(), cause))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_json(document: &impl Serialize) -> Result<()> {
    print(crate::json::pretty(document))
}

/// Prints each message under a heading such as `warning`.
pub(super) fn report(heading: &str, messages: impl IntoIterator<Item = impl Display>) {
    for message in messages {
        // There is nowhere left to report a failure to.
        _ = writeln!(io::stderr(), "{heading}: {message}");
    }
}

/// The first few: a deep model may earn the same warning in every block.
pub(super) fn warn(warnings: &[Diagnostic]) {
    const MOST_SHOWN: usize = 5;
    report("warning", warnings.iter().take(MOST_SHOWN));
    if warnings.len() > MOST_SHOWN {
        report(
            "note",
            [format!("{} more warnings are not shown; --json lists them all", warnings.len() - MOST_SHOWN)],
        );
    }
}

/// `data` with a progress bar, which shows on a terminal only and goes when the last clone is dropped.
pub(super) fn with_progress(data: Data, doing: &'static str) -> Data {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").expect("the template is valid");
    let bar =
        ProgressBar::no_length().with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    data.observed(move |count| {
        // Calibration may go over the samples several times.
        bar.update(|state| {
            state.set_len(count as u64);
            state.set_pos(state.pos() % count as u64 + 1);
        });
    })
}
