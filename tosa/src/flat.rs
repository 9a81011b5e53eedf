//! Flatbuffer tables without generated code: fields go by their place in the schema.

use std::cell::RefCell;

use flatbuffers::{
    FlatBufferBuilder, Follow, ForwardsUOffset, InvalidFlatbuffer, Push, SIZE_UOFFSET, SimpleToVerifyInSlice,
    UnionWIPOffset, Vector, Verifiable, Verifier, VerifierOptions, WIPOffset, field_index_to_field_offset,
};

type Result<T> = std::result::Result<T, InvalidFlatbuffer>;

/// A table is counted once for each field that is read, so only the bytes visited are limited.
/// That bounds the work on a file whose offsets all lead to the same large object.
const LIMITS: VerifierOptions = VerifierOptions {
    max_depth: 2,
    max_tables: usize::MAX,
    max_apparent_size: u32::MAX as usize,
    ignore_missing_null_terminator: false,
};

/// A buffer that nothing is known about. Each field is verified as it is read.
pub struct Reader<'a> {
    bytes: &'a [u8],
    verifier: RefCell<Verifier<'static, 'a>>,
}

impl<'a> Reader<'a> {
    /// `None` unless `bytes` carries this file identifier.
    pub fn new(bytes: &'a [u8], identifier: &str) -> Option<Self> {
        let reader = Self { bytes, verifier: RefCell::new(Verifier::new(&LIMITS, bytes)) };
        (bytes.get(4..8) == Some(identifier.as_bytes())).then_some(reader)
    }

    /// The root table.
    pub fn root(&self) -> Result<Table<'_, 'a>> {
        Ok(Table { reader: self, position: self.follow::<ForwardsUOffset<Position>>(0)? })
    }

    #[allow(unsafe_code)]
    fn follow<T: Follow<'a> + Verifiable>(&self, position: usize) -> Result<T::Inner> {
        T::run_verifier(&mut self.verifier.borrow_mut(), position)?;
        // SAFETY: the verifier has just found a valid `T` at this position of these bytes.
        Ok(unsafe { T::follow(self.bytes, position) })
    }
}

/// Follows an offset to where a table or a vector starts, and reads nothing there.
struct Position;

#[allow(unsafe_code)]
impl Follow<'_> for Position {
    type Inner = usize;

    unsafe fn follow(_: &[u8], position: usize) -> usize {
        position
    }
}

impl Verifiable for Position {
    fn run_verifier(verifier: &mut Verifier<'_, '_>, position: usize) -> Result<()> {
        verifier.in_buffer::<u32>(position)
    }
}

/// One table of a [`Reader`]. An absent string or vector reads as an empty one.
#[derive(Clone, Copy)]
pub struct Table<'r, 'a> {
    reader: &'r Reader<'a>,
    position: usize,
}

impl<'a> Table<'_, 'a> {
    fn field<T: Follow<'a> + Verifiable>(self, index: u16) -> Result<Option<T::Inner>> {
        self.link(index)?.map(|position| self.reader.follow::<T>(position)).transpose()
    }

    /// Where in the buffer the table keeps a field, or its offset to one.
    pub fn link(self, index: u16) -> Result<Option<usize>> {
        let mut verifier = self.reader.verifier.borrow_mut();
        let mut table = verifier.visit_table(self.position)?;
        let position = table.deref(field_index_to_field_offset(index));
        table.finish();
        position
    }

    fn first_element(self, index: u16) -> Result<usize> {
        Ok(self.field::<ForwardsUOffset<Position>>(index)?.map_or(0, |length| length + SIZE_UOFFSET))
    }

    /// A number, or `default` if the field is absent.
    pub fn scalar<T: Follow<'a, Inner = T> + Verifiable>(self, index: u16, default: T) -> Result<T> {
        Ok(self.field::<T>(index)?.unwrap_or(default))
    }

    /// A bool that is false by default. It is read as a byte, since a file may hold any.
    pub fn flag(self, index: u16) -> Result<bool> {
        Ok(self.scalar(index, 0u8)? != 0)
    }

    /// A string.
    pub fn string(self, index: u16) -> Result<&'a str> {
        Ok(self.field::<ForwardsUOffset<&str>>(index)?.unwrap_or_default())
    }

    /// A vector of bytes.
    pub fn bytes(self, index: u16) -> Result<&'a [u8]> {
        Ok(self.field::<ForwardsUOffset<Vector<'a, u8>>>(index)?.map_or(&[], |vector| vector.bytes()))
    }

    /// Where in the buffer a vector of tables keeps its offset to each.
    pub fn links(self, index: u16) -> Result<Vec<usize>> {
        let start = self.first_element(index)?;
        Ok((start..).step_by(SIZE_UOFFSET).take(self.tables(index)?.len()).collect())
    }

    /// A vector of numbers.
    pub fn numbers<T: Follow<'a, Inner = T> + SimpleToVerifyInSlice + 'a>(
        self,
        index: u16,
    ) -> Result<Vec<T>> {
        Ok(self.field::<ForwardsUOffset<Vector<'a, T>>>(index)?.into_iter().flatten().collect())
    }

    /// A vector of strings.
    pub fn strings(self, index: u16) -> Result<Vec<&'a str>> {
        let strings = self.field::<ForwardsUOffset<Vector<'a, ForwardsUOffset<&str>>>>(index)?;
        Ok(strings.into_iter().flatten().collect())
    }

    /// A table, or a union's value.
    pub fn table(self, index: u16) -> Result<Option<Self>> {
        Ok(self.field::<ForwardsUOffset<Position>>(index)?.map(|position| Self { position, ..self }))
    }

    /// A vector of tables.
    pub fn tables(self, index: u16) -> Result<Vec<Self>> {
        let positions = self.field::<ForwardsUOffset<Vector<'a, ForwardsUOffset<Position>>>>(index)?;
        Ok(positions.into_iter().flatten().map(|position| Self { position, ..self }).collect())
    }
}

/// Where a [`Writer`] put a table, a vector or a string.
pub type Offset = WIPOffset<UnionWIPOffset>;

/// The value of a field to write.
#[derive(Clone, Copy)]
pub enum Field {
    /// Leaves the field out, so that it has its default.
    Absent,
    /// A bool, a one-byte enum or a union's type.
    Byte(u8),
    /// A 32-bit number of either sign.
    Int(i32),
    /// A 64-bit number of either sign.
    Long(i64),
    /// Something written before.
    Offset(Offset),
}

impl From<bool> for Field {
    fn from(value: bool) -> Self {
        Self::Byte(value.into())
    }
}

impl From<Offset> for Field {
    fn from(offset: Offset) -> Self {
        Self::Offset(offset)
    }
}

/// Builds a buffer, children before their parents.
pub struct Writer(FlatBufferBuilder<'static>);

impl Writer {
    /// The widest alignment that [`Writer::bytes`] gives.
    pub const MAX_ALIGNMENT: usize = 16;

    /// A writer that need not grow before it holds `capacity` bytes.
    pub fn with_capacity(capacity: usize) -> Self {
        Self(FlatBufferBuilder::with_capacity(capacity))
    }

    /// A table with these fields, in the schema's order. A union is two: its type, then its value.
    pub fn table(&mut self, fields: &[Field]) -> Offset {
        let start = self.0.start_table();
        for (index, field) in (0..).zip(fields) {
            let slot = field_index_to_field_offset(index);
            match *field {
                Field::Absent => {}
                Field::Byte(value) => self.0.push_slot_always(slot, value),
                Field::Int(value) => self.0.push_slot_always(slot, value),
                Field::Long(value) => self.0.push_slot_always(slot, value),
                Field::Offset(value) => self.0.push_slot_always(slot, value),
            }
        }
        self.0.end_table(start).as_union_value()
    }

    /// A string, stored once however often it is written.
    pub fn string(&mut self, text: &str) -> Offset {
        self.0.create_shared_string(text).as_union_value()
    }

    /// A vector of numbers or offsets.
    pub fn vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Offset {
        self.0.create_vector(items).as_union_value()
    }

    /// A vector of strings.
    pub fn strings<'s>(&mut self, texts: impl IntoIterator<Item = &'s str>) -> Offset {
        let offsets: Vec<_> = texts.into_iter().map(|text| self.string(text)).collect();
        self.vector(&offsets)
    }

    /// A vector of bytes that starts at a multiple of `alignment` in the file.
    pub fn bytes(&mut self, bytes: &[u8], alignment: usize) -> Offset {
        // The buffer grows backwards, and a byte string ends in a zero.
        while !(self.0.unfinished_data().len() + bytes.len() + 1).is_multiple_of(alignment) {
            self.0.push(0u8);
        }
        self.0.create_byte_string(bytes).as_union_value()
    }

    /// The finished file.
    pub fn finish(mut self, root: Offset, identifier: &str) -> Vec<u8> {
        // Alignment was counted from the end, so the whole, with its 8-byte header, must be a multiple.
        while !(self.0.unfinished_data().len() + 8).is_multiple_of(Self::MAX_ALIGNMENT) {
            self.0.push(0u8);
        }
        self.0.finish(root, Some(identifier));
        let (mut bytes, start) = self.0.collapse();
        bytes.drain(..start);
        bytes
    }
}
