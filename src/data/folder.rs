//! Which files of a folder hold samples.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::source::FileKind;
use crate::error::{Error, Result};
use crate::units::first_few;

const READABLE: &str = ".npy, .npz and .wav files, and BMP, GIF, JPEG, PNG, PNM, TIFF and WebP images";

pub(super) struct Contents {
    /// The `.npz` files.
    pub(super) archives: Vec<PathBuf>,
    /// The files with one array, image or sound each.
    pub(super) singles: Vec<PathBuf>,
    /// What is left out, if anything.
    pub(super) note: Option<String>,
}

impl Contents {
    pub(super) fn of(folder: &Path) -> Result<Self> {
        let kind = |path: &Path| FileKind::of(path).filter(|_| path.is_file());
        let files = entries_under(folder)?.into_iter().map(|path| (kind(&path), path)).collect_vec();
        let count = |wanted| files.iter().filter(|(kind, _)| *kind == Some(wanted)).count();
        // Arrays beside sounds are their features, and a few images beside them are their covers or plots.
        let has_arrays = count(FileKind::Archive) + count(FileKind::Array) > 0;
        let takes_sounds = !has_arrays && count(FileKind::Sound) > count(FileKind::Image);

        let (mut archives, mut singles, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for (kind, path) in files {
            match kind {
                Some(FileKind::Archive) => archives.push(path),
                Some(kind) if (kind == FileKind::Sound) == takes_sounds => singles.push(path),
                _ => left_out.push(path.strip_prefix(folder).unwrap_or(&path).display().to_string()),
            }
        }
        let (used, names) = (archives.len() + singles.len(), first_few(left_out.iter()));
        if used == 0 {
            return Err(Error::reading(folder, format!("it has no samples, and holds {names}"))
                .help(format!("tosaic reads {READABLE}")));
        }
        let note = (!left_out.is_empty()).then(|| {
            let all = used + left_out.len();
            format!(
                "{} of the {all} files in the data's folder hold no samples, and are left out: {names}",
                left_out.len()
            )
        });
        Ok(Self { archives, singles, note })
    }
}

/// All but the hidden ones and the folders that can be entered. `2.npy` comes before `10.npy`, since a model with
/// state takes its samples in order.
fn entries_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_hidden = move |path: &Path| name(path).starts_with('.');
    let entries = walkdir::WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .sort_by(move |a, b| natord::compare(&name(a.path()), &name(b.path())))
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry.path()));
    let path = |entry: walkdir::Result<walkdir::DirEntry>| match entry {
        Ok(entry) => (!entry.file_type().is_dir()).then(|| Ok(entry.into_path())),
        // A link that leads nowhere or in a circle, or a folder that is closed.
        Err(cause) => match cause.path().filter(|&path| path != folder) {
            Some(path) => (!is_hidden(path)).then(|| Ok(path.to_owned())),
            None => Some(Err(Error::reading(folder, cause))),
        },
    };
    entries.filter_map(path).collect()
}
