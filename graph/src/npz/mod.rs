//! NumPy's `.npy` and `.npz` files.
//!
//! [`read`] loads a whole file. [`list`] reads only the headers, so that a large data set can be taken a sample
//! at a time.

mod element;
mod reader;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use ndarray_npy::npy::header::{Header, Layout};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{DType, Tensor};
use element::Element;
pub use reader::Reader;

#[derive(Debug, thiserror::Error)]
#[error("cannot {} {}: {problem}", if let Problem::NoScratch(_) = problem { "unpack" } else { "read" }, path.display())]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("it is neither a .npy nor a .npz file\n  help: save the arrays with numpy.save or numpy.savez")]
    NotNumpy,
    #[error("it holds no .npy arrays\n  help: save the arrays with numpy.savez, not torch.save")]
    NoArrays,
    #[error("it is cut short or damaged ({0})")]
    Damaged(String),
    #[error(
        "the array `{0}` holds {1}, not plain numbers\n  help: save numeric arrays, such as numpy.stack(samples)"
    )]
    NotNumbers(String, String),
    #[error(
        "cannot write to the temporary folder {folder}: {0}\n  \
         help: make room there, name another with TMPDIR, or save the arrays with numpy.savez, which does not compress",
        folder = std::env::temp_dir().display()
    )]
    NoScratch(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Problem {
    fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}

/// An array in a file, of which only the header has been read.
#[derive(Clone, Debug)]
pub struct Array {
    /// Its key in a `.npz`, or the stem of a `.npy`.
    pub name: String,
    pub path: PathBuf,
    header: Header,
    /// Its place in a `.npz`.
    member: Option<usize>,
}

impl Array {
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The type that it is read as; `None` for strings, objects and the like. float64 is read as float32, and an
    /// unsigned type that PyTorch lacks as a wider signed one.
    pub fn dtype(&self) -> Option<DType> {
        self.element().ok().map(Element::dtype)
    }

    /// The array as one that is meant to hold `dtype`. A file does not tell float8_e5m2 from other single bytes.
    #[must_use]
    pub fn meant_as(mut self, dtype: DType) -> Self {
        if dtype == DType::F8E5M2 && matches!(self.dtype(), Some(DType::U8 | DType::F8E4M3)) {
            self.header.type_descriptor = "'<f1'".parse().expect("a quoted word is a Python string");
        }
        self
    }

    pub fn read(&self) -> Result<Tensor, Error> {
        self.open()?.read(0, self.shape())
    }

    fn element(&self) -> Result<Element, Problem> {
        let descriptor = &self.header.type_descriptor;
        let element = descriptor.as_string().and_then(|text| Element::parse(text));
        element
            .ok_or_else(|| Problem::NotNumbers(self.name.clone(), format!("elements of type {descriptor}")))
    }
}

/// The arrays of a `.npz` in their stored order, or the one array of a `.npy`.
pub fn list(path: impl AsRef<Path>) -> Result<Vec<Array>, Error> {
    let path = path.as_ref();
    headers(path).map_err(|problem| problem.in_file(path))
}

/// Every array of a file, with its name.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>, Error> {
    list(path)?.into_iter().map(|array| array.read().map(|tensor| (array.name, tensor))).collect()
}

fn headers(path: &Path) -> Result<Vec<Array>, Problem> {
    let array = |name: &str, member, mut bytes: &mut dyn Read| {
        let header = Header::from_reader(&mut bytes).map_err(Problem::damaged)?;
        Ok::<_, Problem>(Array { name: name.to_owned(), path: path.to_owned(), header, member })
    };
    let mut file = BufReader::new(File::open(path)?);
    match io::BufRead::fill_buf(&mut file)? {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            Ok(vec![array(&path.file_stem().unwrap_or_default().to_string_lossy(), None, &mut file)?])
        }
        [b'P', b'K', ..] => {
            let mut archive = ZipArchive::new(file).map_err(Problem::damaged)?;
            let mut arrays = Vec::new();
            for index in 0..archive.len() {
                let mut member = archive.by_index(index).map_err(Problem::damaged)?;
                let name = member.name().map_err(Problem::damaged)?.into_owned();
                // The Finder adds a resource fork under this folder for each file that it zips.
                if let Some(key) = name.strip_suffix(".npy").filter(|_| !name.starts_with("__MACOSX/")) {
                    arrays.push(array(key, Some(index), &mut member)?);
                }
            }
            if arrays.is_empty() && !archive.is_empty() { Err(Problem::NoArrays) } else { Ok(arrays) }
        }
        _ => Err(Problem::NotNumpy),
    }
}

/// Writes an uncompressed `.npz`. The names must differ.
pub fn write<'a>(
    file: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in arrays {
        archive.start_file(format!("{name}.npy"), options)?;
        write_npy(&mut archive, tensor)?;
    }
    archive.finish()?.flush()
}

/// Writes a `.npy`.
pub fn write_npy(mut file: impl Write, tensor: &Tensor) -> io::Result<()> {
    let (descriptor, bytes) = element::encode(tensor);
    let header = Header {
        type_descriptor: format!("'{descriptor}'").parse().expect("a quoted word is a Python string"),
        layout: Layout::Standard,
        shape: tensor.shape().to_vec(),
    };
    file.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    file.write_all(&bytes)
}
