//! Reading a `torch.save` pickle as data. Nothing is executed: only the few callables of `Global` are known.

use std::collections::{BTreeMap, HashMap};

use super::scalar_type::ScalarType;
use super::storage::Stored;

/// The most objects in one pickle: some sixty thousand tensors' worth.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_RANK: usize = 64;

/// An object's place in `Pickle::objects`. Containers hold places, so that sharing costs nothing.
type Place = usize;

#[derive(Clone, Debug)]
enum Object {
    /// None, a bool or a float, none of which locates a tensor.
    Plain,
    Int(i64),
    Text(String),
    Sequence(Vec<Place>),
    /// Keys and values in turn.
    Dict(Vec<Place>),
    Global(Global),
    Storage(ScalarType, Place),
    /// A storage, and the offset, sizes and strides within it.
    Tensor([Place; 4]),
}

#[derive(Clone, Copy, Debug)]
enum Global {
    OrderedDict,
    RebuildTensor,
    RebuildParameter,
    /// Wraps the rebuilding of a tensor that has attributes, as one from `nn.Buffer` has.
    RebuildWithClass,
    TensorClass,
    Storage(ScalarType),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum PickleError {
    #[error("a pickle is malformed")]
    Malformed,
    #[error("a pickled `{0}`, which is no plain tensor")]
    Unknown(String),
}

use PickleError::Malformed;

#[derive(Default)]
pub(super) struct Pickle {
    objects: Vec<Object>,
    stack: Vec<Place>,
    marks: Vec<usize>,
    memo: HashMap<usize, Place>,
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], PickleError> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    fn unsigned(&mut self, width: usize) -> Result<usize, PickleError> {
        Ok(self.take(width)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Result<Object, PickleError> {
        let bytes = self.take(width)?;
        let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
        let number = bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte));
        Ok(if width <= 8 { Object::Int(number) } else { Object::Plain })
    }

    fn text(&mut self, length: usize) -> Result<&'a str, PickleError> {
        str::from_utf8(self.take(length)?).map_err(|_| Malformed)
    }

    fn line(&mut self) -> Result<&'a str, PickleError> {
        let end = self.0.iter().position(|&byte| byte == b'\n').ok_or(Malformed)?;
        self.text(end + 1).map(str::trim_end)
    }
}

impl Pickle {
    /// Reads protocol 2, which `torch.save` writes.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, PickleError> {
        let (mut pickle, mut input) = (Self::default(), Input(bytes));
        while pickle.objects.len() + pickle.stack.len() + pickle.marks.len() < MAX_OBJECTS {
            match input.take(1)?[0] {
                b'.' => return pickle.top().map(|_| pickle),
                opcode => pickle.step(opcode, &mut input)?,
            }
        }
        Err(Malformed)
    }

    fn step(&mut self, opcode: u8, input: &mut Input<'_>) -> Result<(), PickleError> {
        let width = if matches!(opcode, b'q' | b'h') { 1 } else { 4 };
        match opcode {
            // PROTO
            0x80 => drop(input.take(1)?),
            b'(' => self.marks.push(self.stack.len()),
            // BINPUT and BINGET, short and long
            b'q' | b'r' => drop(self.memo.insert(input.unsigned(width)?, self.top()?)),
            b'h' | b'j' => self.stack.push(*self.memo.get(&input.unsigned(width)?).ok_or(Malformed)?),
            // APPEND, SETITEM, and their forms for all since the mark
            b'a' => self.pop(1).and_then(|items| self.extend(items))?,
            b's' => self.pop(2).and_then(|items| self.extend(items))?,
            b'e' | b'u' => self.pop_marked().and_then(|items| self.extend(items))?,
            // BUILD sets attributes, such as a state dict's `_metadata`.
            b'b' => drop(self.pop(1)?),
            _ => {
                let object = self.object(opcode, input)?;
                self.stack.push(self.objects.len());
                self.objects.push(object);
            }
        }
        Ok(())
    }

    fn object(&mut self, opcode: u8, input: &mut Input<'_>) -> Result<Object, PickleError> {
        Ok(match opcode {
            // NONE, NEWTRUE, NEWFALSE; BINFLOAT
            b'N' | 0x88 | 0x89 => Object::Plain,
            b'G' => input.take(8).map(|_| Object::Plain)?,
            // BININT1, BININT2, BININT, LONG1
            b'K' => Object::Int(input.unsigned(1)? as i64),
            b'M' => Object::Int(input.unsigned(2)? as i64),
            b'J' => input.signed(4)?,
            0x8a => input.unsigned(1).and_then(|width| input.signed(width))?,
            // BINUNICODE
            b'X' => Object::Text(input.unsigned(4).and_then(|length| input.text(length))?.to_owned()),
            b'}' => Object::Dict(Vec::new()),
            b')' | b']' => Object::Sequence(Vec::new()),
            // TUPLE, and TUPLE1 to TUPLE3
            b't' => Object::Sequence(self.pop_marked()?),
            0x85..=0x87 => Object::Sequence(self.pop(usize::from(opcode - 0x84))?),
            b'c' => Object::Global(global(input.line()?, input.line()?)?),
            // BINPERSID, REDUCE
            b'Q' => self.pop(1).and_then(|id| self.storage(id[0]))?,
            b'R' => self.pop(2).and_then(|call| self.call(call[0], call[1]))?,
            _ => return Err(Malformed),
        })
    }

    fn top(&self) -> Result<Place, PickleError> {
        self.stack.last().copied().ok_or(Malformed)
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Place>, PickleError> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or(Malformed)?))
    }

    fn pop_marked(&mut self) -> Result<Vec<Place>, PickleError> {
        let mark = self.marks.pop().ok_or(Malformed)?;
        self.pop(self.stack.len().checked_sub(mark).ok_or(Malformed)?)
    }

    fn extend(&mut self, items: Vec<Place>) -> Result<(), PickleError> {
        let top = self.top()?;
        let (Object::Sequence(places) | Object::Dict(places)) = &mut self.objects[top] else {
            return Err(Malformed);
        };
        places.extend(items);
        Ok(())
    }

    fn sequence(&self, place: Place) -> Result<&[Place], PickleError> {
        if let Object::Sequence(places) = &self.objects[place] { Ok(places) } else { Err(Malformed) }
    }

    fn text(&self, place: Place) -> Result<&str, PickleError> {
        if let Object::Text(text) = &self.objects[place] { Ok(text) } else { Err(Malformed) }
    }

    fn size(&self, place: Place) -> Result<usize, PickleError> {
        let Object::Int(number) = self.objects[place] else { return Err(Malformed) };
        number.try_into().map_err(|_| Malformed)
    }

    fn storage(&self, id: Place) -> Result<Object, PickleError> {
        let &[_, class, key, ..] = self.sequence(id)? else { return Err(Malformed) };
        let Object::Global(Global::Storage(dtype)) = self.objects[class] else { return Err(Malformed) };
        Ok(Object::Storage(dtype, key))
    }

    fn call(&self, callable: Place, arguments: Place) -> Result<Object, PickleError> {
        let Object::Global(global) = self.objects[callable] else { return Err(Malformed) };
        match (global, self.sequence(arguments)?) {
            (Global::OrderedDict, []) => Ok(Object::Dict(Vec::new())),
            (Global::RebuildTensor, &[storage, offset, sizes, strides, ..]) => {
                Ok(Object::Tensor([storage, offset, sizes, strides]))
            }
            (Global::RebuildWithClass, &[rebuild, _, arguments, ..])
                if matches!(self.objects[rebuild], Object::Global(Global::RebuildTensor)) =>
            {
                self.call(rebuild, arguments)
            }
            (Global::RebuildParameter, &[data, ..]) if matches!(self.objects[data], Object::Tensor(_)) => {
                Ok(self.objects[data].clone())
            }
            _ => Err(Malformed),
        }
    }

    fn stored(&self, [storage, offset, sizes, strides]: [Place; 4]) -> Result<Stored, PickleError> {
        let Object::Storage(dtype, key) = self.objects[storage] else { return Err(Malformed) };
        let numbers = |place| match self.sequence(place)? {
            places if places.len() > MAX_RANK => Err(Malformed),
            places => places.iter().map(|&place| self.size(place)).collect(),
        };
        let key: u32 = self.text(key)?.parse().map_err(|_| Malformed)?;
        let member = format!("data/{key}");
        Ok(Stored {
            member,
            dtype,
            shape: numbers(sizes)?,
            strides: numbers(strides)?,
            offset: self.size(offset)?,
        })
    }

    /// The tensors of a pickled dictionary, by key.
    pub(super) fn entries(&self) -> Result<BTreeMap<&str, Stored>, PickleError> {
        let Object::Dict(places) = &self.objects[self.top()?] else { return Err(Malformed) };
        let mut entries = BTreeMap::new();
        for &[key, value] in places.as_chunks().0 {
            if let Object::Tensor(parts) = self.objects[value] {
                entries.insert(self.text(key)?, self.stored(parts)?);
            }
        }
        Ok(entries)
    }

    /// Every tensor, in the order that flattening the containers gives.
    pub(super) fn leaves(&self) -> Result<Vec<Stored>, PickleError> {
        let (mut pending, mut leaves, mut visits) = (vec![self.top()?], Vec::new(), 0);
        while let Some(place) = pending.pop() {
            match &self.objects[place] {
                Object::Sequence(places) | Object::Dict(places) => {
                    visits += places.len();
                    pending.extend(places.iter().rev());
                }
                Object::Tensor(parts) => leaves.push(self.stored(*parts)?),
                _ => {}
            }
            // A container can hold itself.
            if visits > MAX_OBJECTS {
                return Err(Malformed);
            }
        }
        Ok(leaves)
    }
}

fn global(module: &str, name: &str) -> Result<Global, PickleError> {
    let known = match (module, name) {
        ("collections", "OrderedDict") => Some(Global::OrderedDict),
        ("torch._utils", "_rebuild_tensor_v2") => Some(Global::RebuildTensor),
        ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => {
            Some(Global::RebuildParameter)
        }
        ("torch._tensor", "_rebuild_from_type_v2") => Some(Global::RebuildWithClass),
        ("torch", "Tensor") => Some(Global::TensorClass),
        ("torch", class) => ScalarType::of_storage(class).map(Global::Storage),
        _ => None,
    };
    known.ok_or_else(|| PickleError::Unknown(format!("{module}.{name}")))
}
