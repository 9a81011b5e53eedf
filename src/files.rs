//! Reading large files, and writing so that a failure or an interrupt leaves no partial file and keeps the old one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memmap2::Mmap;
use tempfile::{TempDir, TempPath};

use crate::error::{Error, Result};

/// The temporary files and folders that may exist now. The lock is held while one is made, and while a set is put in place.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A whole file's bytes.
pub(crate) type Contents = Box<dyn Deref<Target = [u8]>>;

/// A regular file is mapped, which spares a copy of its weights. A pipe can only be read.
#[allow(unsafe_code)]
pub(crate) fn contents(path: &Path) -> io::Result<Contents> {
    if !fs::metadata(path)?.is_file() {
        return Ok(Box::new(fs::read(path)?));
    }
    // SAFETY: the map is only read, and only while the file is parsed. tosaic replaces files by renaming, which
    // leaves a map as it was; another program that writes into the file meanwhile is the user's to avoid.
    Ok(Box::new(unsafe { Mmap::map(&File::open(path)?) }?))
}

/// Writes every file beside its destination, and puts them in place only when all are whole.
pub(crate) fn write_all(files: &[(&Path, &[u8])]) -> Result<()> {
    let mut drafts = Vec::new();
    for &(path, bytes) in files {
        drafts.extend(Draft::write(path, bytes).map_err(|cause| Error::writing(path, cause))?);
    }
    let _turn = drafts.first().and_then(|draft| wait_for_turn(draft.destination.parent()?));
    let mut unfinished = unfinished();
    let placed = drafts.into_iter().try_for_each(|Draft { temporary, destination }| {
        temporary.persist(&destination).map_err(|failure| Error::writing(&destination, failure.error))
    });
    unfinished.retain(|path| path.exists());
    placed
}

/// Locks a folder, so that two builds do not put their files in place by turns. A build holds the lock for a few
/// renames. Whoever holds it longer is another program, and a file system may have no locks: neither stops the build.
fn wait_for_turn(folder: &Path) -> Option<File> {
    const TRIES: usize = 500;
    let folder = File::open(folder).ok()?;
    let is_taken = |_: &usize| matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    (0..TRIES).take_while(is_taken).for_each(|_| std::thread::sleep(Duration::from_millis(10)));
    Some(folder)
}

/// Fails if an output cannot be written, or would replace another output or an input. This comes before the work,
/// which is then not done in vain.
pub(crate) fn check_outputs(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.into_iter().filter_map(|input| fs::canonicalize(input).ok()).collect();
    let mut written = Vec::new();
    for output in outputs.into_iter().filter(|output| !is_stream(output.as_ref())) {
        let path = output.as_ref();
        let file = destination(path).map_err(|cause| Error::writing(path, cause))?;
        let clash = [(&inputs, "it is also an input"), (&written, "two of the outputs have this name")];
        if let Some((_, why)) = clash.iter().find(|(files, _)| files.contains(&file)) {
            return Err(
                Error::writing(path, io::Error::other(*why)).help("choose another name for the output")
            );
        }
        written.push(file);
    }
    Ok(())
}

/// A folder for another program's files, which goes when it is dropped or the process is interrupted.
pub(crate) fn scratch_folder() -> Result<TempDir> {
    let mut unfinished = unfinished();
    let folder =
        TempDir::with_prefix("tosaic-").map_err(|cause| Error::writing(&std::env::temp_dir(), cause))?;
    unfinished.retain(|path| path.exists());
    unfinished.push(folder.path().to_owned());
    Ok(folder)
}

/// Whether `path` is a device or a pipe, which must not be replaced and has nothing beside it.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Ends the process, leaving no temporary file and no set of files that is only partly in place.
pub(crate) fn abandon_and_exit(code: i32) -> ! {
    let unfinished = unfinished();
    for path in unfinished.iter() {
        // Work that has ended has already removed its own.
        _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    std::process::exit(code)
}

/// The file that `path` names, through any link.
fn destination(path: &Path) -> io::Result<PathBuf> {
    let file = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if file.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    match file.parent().filter(|folder| folder.is_dir()).zip(file.file_name()) {
        Some((folder, name)) => Ok(fs::canonicalize(folder).unwrap_or(folder.to_owned()).join(name)),
        None => Err(io::Error::other("its folder does not exist")),
    }
}

struct Draft {
    temporary: TempPath,
    destination: PathBuf,
}

impl Draft {
    /// `None` for a stream, which is written at once.
    fn write(path: &Path, bytes: &[u8]) -> io::Result<Option<Self>> {
        if is_stream(path) {
            return fs::write(path, bytes).map(|()| None);
        }
        let destination = destination(path)?;
        let (mut file, temporary) = {
            let mut unfinished = unfinished();
            // `create_new` gives the user's usual permissions, where `tempfile` would make the file private.
            let folder = destination.parent().expect("`destination` found the folder");
            let made =
                tempfile::Builder::new().prefix(".tosaic-").make_in(folder, |path| File::create_new(path))?;
            unfinished.push(made.path().to_owned());
            made.into_parts()
        };
        file.write_all(bytes)?;
        Ok(Some(Self { temporary, destination }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_that_fails_keeps_the_old_files_and_leaves_nothing_new() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (folder.path().join("a"), folder.path().join("missing/b"));
        fs::write(&first, "old").unwrap();
        let error = write_all(&[(&first, b"new"), (&second, b"new")]).unwrap_err();
        assert!(error.to_string().ends_with("its folder does not exist"), "{error}");
        assert_eq!(fs::read(&first).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_set_waits_while_another_process_puts_its_own_in_place() {
        let folder = tempfile::tempdir().unwrap();
        let (file, other) = (folder.path().join("file"), wait_for_turn(folder.path()));
        std::thread::scope(|scope| {
            scope.spawn(|| write_all(&[(&file, b"new")]).unwrap());
            while fs::read_dir(&folder).unwrap().count() == 0 {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_millis(50));
            assert!(!file.exists());
            drop(other);
        });
        assert_eq!(fs::read(&file).unwrap(), b"new");
    }

    #[cfg(unix)]
    #[test]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        fs::write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write_all(&[(&link, b"new")]).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
    }
}
