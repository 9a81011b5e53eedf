//! The tensors and attributes that a model stores, in its own file or in one beside it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use graph::{Tensor, Type};
use prost::bytes::Bytes;

use super::proto::{self, AttributeKind, damaged, decode};
use crate::element::Element;
use crate::error::ReadError;
use crate::limits::{Budget, check_type};
use crate::node::Attribute;

/// The element type with this number in the schema, or else the name of its kind.
pub(super) fn element(number: i64) -> Result<Element, &'static str> {
    Ok(match number {
        1 => Element::Float32,
        2 => Element::Uint8,
        3 => Element::Int8,
        4 => Element::Uint16,
        5 => Element::Int16,
        6 => Element::Int32,
        7 => Element::Int64,
        9 => Element::Bool,
        10 => Element::Float16,
        11 => Element::Float64,
        16 => Element::Bfloat16,
        21 => Element::Uint4,
        22 => Element::Int4,
        8 => return Err("string"),
        12 | 13 => return Err("wide unsigned"),
        14 | 15 => return Err("complex"),
        17..=20 | 23 | 24 => return Err("float8 or float4"),
        _ => return Err("unknown"),
    })
}

pub(super) struct Tensors {
    folder: PathBuf,
    /// The other files that have been read from.
    files: HashSet<PathBuf>,
    pub(super) budget: Budget,
    pub(super) notes: HashSet<String>,
}

impl Tensors {
    pub(super) fn new(folder: &Path, file_size: usize) -> Self {
        let (files, notes) = Default::default();
        Self { folder: Path::new(".").join(folder), files, budget: Budget::new(file_size as u64), notes }
    }

    pub(super) fn read(&mut self, stored: &proto::Tensor, element: Element) -> Result<Tensor, ReadError> {
        let name = &stored.name;
        let shape: Result<Vec<_>, _> = stored.dims.iter().map(|&length| usize::try_from(length)).collect();
        let shape = shape.map_err(|_| damaged(format!("the tensor `{name}` has a negative size")))?;
        check_type(name, &Type::new(element.dtype(), &*shape))?;
        let bytes = if stored.is_external {
            self.external(stored, element.byte_count(&shape) as u64)?
        } else {
            self.budget.spend(name, element.byte_count(&shape) as u64)?;
            inline(stored, element)
        };
        self.notes.extend(element.note());
        element
            .decode(&shape, &bytes)
            .ok_or_else(|| damaged(format!("the tensor `{name}` lacks the elements that its shape asks for")))
    }

    fn external(&mut self, stored: &proto::Tensor, count: u64) -> Result<Bytes, ReadError> {
        let entry =
            |key: &str| stored.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let location = entry("location").unwrap_or_default();
        let failed = |reason: String| ReadError::Weights { file: location.to_owned(), reason };
        let unreadable = |error: io::Error| failed(format!("which cannot be read: {error}"));
        let outside = || failed("which is not a file within the model's folder".to_owned());

        let is_below = |part| matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir);
        if !Path::new(location).components().all(is_below) {
            return Err(outside());
        }
        // With links resolved, since one may lead anywhere.
        let path = self.folder.join(location).canonicalize().map_err(unreadable)?;
        if !path.starts_with(self.folder.canonicalize()?) || !path.is_file() {
            return Err(outside());
        }
        let mut file = File::open(&path).map_err(unreadable)?;
        let size = file.metadata()?.len();
        if self.files.insert(path) {
            self.budget.add_file(size);
        }

        let number = |key, default| entry(key).map_or(Some(default), |text| text.trim().parse().ok());
        let place = number("offset", 0).filter(|_| number("length", count) == Some(count));
        let offset = place
            .ok_or_else(|| damaged(format!("the tensor `{}` has a wrong offset or length", stored.name)))?;
        if offset.saturating_add(count) > size {
            return Err(failed("which is cut short".to_owned()));
        }
        self.budget.spend(&stored.name, count)?;
        let mut bytes = vec![0; count as usize];
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map_err(unreadable)?;
        Ok(bytes.into())
    }

    /// A tensor comes with its element type.
    pub(super) fn attribute(
        &mut self,
        stored: proto::Attribute,
    ) -> Result<(Attribute, Option<Element>), ReadError> {
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        let attribute = match AttributeKind::from_repr(stored.kind) {
            Some(AttributeKind::Float) => Attribute::float(stored.f),
            Some(AttributeKind::Int) => Attribute::int(stored.i),
            Some(AttributeKind::String) => Attribute::Texts(vec![text(&stored.s)]),
            Some(AttributeKind::Floats) => {
                Attribute::Numbers(Tensor::floats(&[stored.floats.len()], stored.floats))
            }
            Some(AttributeKind::Ints) => Attribute::ints(stored.ints),
            Some(AttributeKind::Strings) => Attribute::Texts(stored.strings.iter().map(text).collect()),
            Some(AttributeKind::Tensor) => {
                let tensor: proto::Tensor = decode(&stored.t)?;
                let Ok(element) = element(tensor.data_type.into()) else {
                    return Ok((Attribute::Other, None));
                };
                return Ok((Attribute::Numbers(self.read(&tensor, element)?), Some(element)));
            }
            None => Attribute::Other,
        };
        Ok((attribute, None))
    }
}

/// The bytes of a tensor, from whichever field holds its elements. Each int32 holds one narrower element, or two
/// of four bits.
fn inline(stored: &proto::Tensor, element: Element) -> Bytes {
    match element {
        _ if !stored.raw_data.is_empty() => stored.raw_data.clone(),
        Element::Float32 => stored.float_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Element::Float64 => stored.double_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Element::Int64 => stored.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        _ => stored
            .int32_data
            .iter()
            .flat_map(|x| x.to_le_bytes().into_iter().take(element.bits().div_ceil(8)))
            .collect(),
    }
}
