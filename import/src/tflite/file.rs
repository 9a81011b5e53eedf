//! The tensors and operators of a `.tflite`, each read when it is needed.

use graph::{DType, Grid, Tensor, Type};
use tosa::flat::Table;

use super::flexbuffer;
use super::schema::{self, NPU_OPERATOR, OPERATORS, Setting, field};
use crate::element::Element;
use crate::error::ReadError;
use crate::inputs::Length;
use crate::limits::check_type;
use crate::node::Attribute;

/// How many fields a later schema may add to an operator's options, and still have them noticed.
const LATER_FIELDS: u16 = 8;

type Result<T> = std::result::Result<T, ReadError>;

pub(super) fn damaged(reason: impl ToString) -> ReadError {
    ReadError::Corrupt { format: "TFLite", reason: reason.to_string() }
}

impl From<flatbuffers::InvalidFlatbuffer> for ReadError {
    fn from(_: flatbuffers::InvalidFlatbuffer) -> Self {
        damaged("it is cut short, or an offset in it leads nowhere")
    }
}

fn at<T: Copy>(items: &[T], index: i32, what: &str) -> Result<T> {
    let item = usize::try_from(index).ok().and_then(|index| items.get(index));
    item.copied().ok_or_else(|| damaged(format!("it has no {what} number {index}")))
}

pub(super) struct Model<'r, 'a> {
    bytes: &'a [u8],
    codes: Vec<Table<'r, 'a>>,
    subgraphs: Vec<Table<'r, 'a>>,
    buffers: Vec<Table<'r, 'a>>,
}

pub(super) struct Subgraph<'r, 'a> {
    tensors: Vec<Table<'r, 'a>>,
    pub(super) inputs: Vec<i32>,
    pub(super) outputs: Vec<i32>,
    pub(super) operators: Vec<Table<'r, 'a>>,
}

pub(super) struct Operator {
    pub(super) name: String,
    /// Negative for one that is left out.
    pub(super) inputs: Vec<i32>,
    pub(super) outputs: Vec<i32>,
    /// Those that differ from their defaults.
    pub(super) options: Vec<(String, Attribute)>,
}

/// What the file says of a tensor.
pub(super) struct Stored<'a> {
    pub(super) name: String,
    /// The error names a kind that tosaic has no type for.
    pub(super) element: std::result::Result<Element, &'static str>,
    pub(super) shape: Vec<usize>,
    /// As `shape`, but negative where a length follows from those of the inputs.
    signature: Vec<i32>,
    pub(super) grid: Option<Grid>,
    pub(super) is_variable: bool,
    pub(super) data: &'a [u8],
}

impl<'r, 'a> Model<'r, 'a> {
    pub(super) fn new(bytes: &'a [u8], root: Table<'r, 'a>) -> Result<Self> {
        let codes = root.tables(field::MODEL_OPERATOR_CODES)?;
        if codes.iter().any(|code| code.string(field::OPERATOR_CODE_CUSTOM) == Ok(NPU_OPERATOR)) {
            return Err(ReadError::Compiled);
        }
        Ok(Self {
            bytes,
            codes,
            subgraphs: root.tables(field::MODEL_SUBGRAPHS)?,
            buffers: root.tables(field::MODEL_BUFFERS)?,
        })
    }

    pub(super) fn subgraph(&self, index: i32) -> Result<Subgraph<'r, 'a>> {
        let table = at(&self.subgraphs, index, "subgraph")?;
        Ok(Subgraph {
            tensors: table.tables(field::SUBGRAPH_TENSORS)?,
            inputs: table.numbers(field::SUBGRAPH_INPUTS)?,
            outputs: table.numbers(field::SUBGRAPH_OUTPUTS)?,
            operators: table.tables(field::SUBGRAPH_OPERATORS)?,
        })
    }

    pub(super) fn operator(&self, table: Table<'r, 'a>) -> Result<Operator> {
        let code = at(&self.codes, table.scalar(field::OPERATOR_CODE, 0)?, "operator code")?;
        // Old files have only the field of one byte.
        let small: i8 = code.scalar(field::OPERATOR_CODE_SMALL_BUILTIN, 0)?;
        let number = code.scalar(field::OPERATOR_CODE_BUILTIN, 0)?.max(i32::from(small));
        let name = match OPERATORS.split(' ').nth(number as usize) {
            Some("CUSTOM") => code.string(field::OPERATOR_CODE_CUSTOM)?.to_owned(),
            Some(name) => name.to_owned(),
            None => format!("built-in operator {number}"),
        };
        let options = match table.table(field::OPERATOR_OPTIONS)? {
            Some(options) => {
                read_options(options, schema::options(table.scalar(field::OPERATOR_OPTIONS_TYPE, 0)?))?
            }
            None => flexbuffer::options(table.bytes(field::OPERATOR_CUSTOM_OPTIONS)?).unwrap_or_default(),
        };
        let (inputs, outputs) =
            (table.numbers(field::OPERATOR_INPUTS)?, table.numbers(field::OPERATOR_OUTPUTS)?);
        Ok(Operator { name, inputs, outputs, options })
    }

    pub(super) fn tensor(&self, subgraph: &Subgraph<'r, 'a>, index: i32) -> Result<Stored<'a>> {
        let table = at(&subgraph.tensors, index, "tensor")?;
        let name = match table.string(field::TENSOR_NAME)? {
            "" => format!("tensor_{index}"),
            name => name.to_owned(),
        };
        let lengths =
            table.numbers::<i32>(field::TENSOR_SHAPE)?.into_iter().map(|length| length.try_into().ok());
        let shape: Option<Vec<_>> = lengths.collect();
        let shape = shape.ok_or_else(|| damaged(format!("the tensor `{name}` has a negative size")))?;
        check_type(&name, &Type::new(DType::F32, &*shape))?;
        if table.link(field::TENSOR_SPARSITY)?.is_some() {
            return Err(ReadError::Sparse);
        }
        let (mut element, mut grid) = (schema::element(table.scalar(field::TENSOR_TYPE, 0)?), None);
        if let (Some(quantization), Ok(codes)) = (table.table(field::TENSOR_QUANTIZATION)?, element) {
            grid = read_grid(quantization, codes, &name, &shape)?;
            if quantization.scalar(field::QUANTIZATION_DETAILS_TYPE, 0u8)? != 0 {
                element = Err("blockwise quantized");
            }
        }
        Ok(Stored {
            signature: table.numbers(field::TENSOR_SHAPE_SIGNATURE)?,
            is_variable: table.flag(field::TENSOR_IS_VARIABLE)?,
            data: self.data(table.scalar(field::TENSOR_BUFFER, 0)?)?,
            name,
            element,
            shape,
            grid,
        })
    }

    /// A large model keeps its buffers after the flatbuffer.
    fn data(&self, index: i32) -> Result<&'a [u8]> {
        if index == 0 && self.buffers.is_empty() {
            return Ok(&[]);
        }
        let buffer = at(&self.buffers, index, "buffer")?;
        let (offset, size): (u64, u64) =
            (buffer.scalar(field::BUFFER_OFFSET, 0)?, buffer.scalar(field::BUFFER_SIZE, 0)?);
        if offset <= 1 {
            return Ok(buffer.bytes(field::BUFFER_DATA)?);
        }
        self.bytes
            .get(offset as usize..offset.saturating_add(size) as usize)
            .ok_or_else(|| damaged("it is cut short"))
    }
}

fn read_options(table: Table<'_, '_>, settings: &[Setting]) -> Result<Vec<(String, Attribute)>> {
    let mut options = Vec::new();
    for (place, &setting) in (0..).zip(settings) {
        let int = |value: i32, default| (value != default).then(|| Attribute::int(value.into()));
        let (name, value) = match setting {
            Setting::Byte(name, default) => (name, int(table.scalar(place, default)?.into(), default.into())),
            Setting::Int(name, default) => (name, int(table.scalar(place, default)?, default)),
            Setting::Float(name) => {
                (name, Some(table.scalar(place, 0.0)?).filter(|&x| x != 0.0).map(Attribute::float))
            }
            Setting::Ints(name) => {
                let numbers = table.numbers::<i32>(place)?.into_iter().map(i64::from).collect();
                (name, table.link(place)?.map(|_| Attribute::ints(numbers)))
            }
            Setting::Text(name) => (name, Some(Attribute::Texts(vec![table.string(place)?.to_owned()]))),
        };
        options.extend(value.map(|value| (name.to_owned(), value)));
    }
    for place in (settings.len() as u16..).take(LATER_FIELDS.into()) {
        options.extend(table.link(place)?.map(|_| (format!("option {place}"), Attribute::Other)));
    }
    Ok(options)
}

fn read_grid(table: Table<'_, '_>, element: Element, name: &str, shape: &[usize]) -> Result<Option<Grid>> {
    let scales = table.numbers::<f32>(field::QUANTIZATION_SCALE)?;
    // A scale of zero is the schema's way of giving none.
    let has_scale = element != Element::Bool && scales.iter().any(|&scale| scale != 0.0);
    let Some(codes) = element.range().filter(|_| has_scale) else { return Ok(None) };
    // Old converters give a bias the axis of its weight.
    let axis = if shape.len() == 1 { 0 } else { table.scalar(field::QUANTIZATION_AXIS, 0i32)? as usize };
    let mut zero_points = table.numbers::<i64>(field::QUANTIZATION_ZERO_POINT)?;
    if zero_points.len() < 2 {
        zero_points = vec![zero_points.first().copied().unwrap_or(0); scales.len()];
    }
    let fits =
        zero_points.len() == scales.len() && (scales.len() == 1 || shape.get(axis) == Some(&scales.len()));
    let is_sound = scales.iter().all(|scale| (0.0..f32::INFINITY).contains(scale))
        && zero_points.iter().all(|zero| codes.contains(zero));
    if !(fits && is_sound) {
        return Err(damaged(format!("the tensor `{name}` has scales or zero points that do not fit it")));
    }
    Ok(Some(Grid {
        axis: (scales.len() > 1).then_some(axis),
        scales,
        zero_points,
        min: *codes.start(),
        max: *codes.end(),
    }))
}

impl Stored<'_> {
    /// Its type in the core IR, in which a quantized tensor is the floats that its codes stand for.
    pub(super) fn ty(&self) -> Type {
        let exact = self.element.ok().filter(|_| self.grid.is_none());
        Type::new(exact.map_or(DType::F32, Element::dtype), &*self.shape)
    }

    pub(super) fn is_open(&self, axis: usize) -> bool {
        self.signature.get(axis).is_some_and(|&length| length < 0)
    }

    pub(super) fn lengths(&self) -> Vec<Length> {
        let length = |(axis, &length)| {
            if self.is_open(axis) { Length::Open(String::new()) } else { Length::Fixed(length) }
        };
        self.shape.iter().enumerate().map(length).collect()
    }

    /// The stored elements, or the real values of the stored codes.
    pub(super) fn values(&self) -> Result<Tensor> {
        let lacking =
            || damaged(format!("the tensor `{}` lacks the elements that its shape asks for", self.name));
        let stored =
            self.element.ok().and_then(|it| it.decode(&self.shape, self.data)).ok_or_else(lacking)?;
        Ok(match (&self.grid, stored.as_ints()) {
            (Some(grid), Some(codes)) => graph::compose::real_values(codes, &self.shape, grid),
            _ => stored,
        })
    }
}
