//! A node's inputs and attributes, as a row reads them. One that the row leaves unread is refused, not ignored.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use graph::compose::{Known, malformed, require};
use graph::{Builder, Diagnostic, Type, Val};
use itertools::Itertools;

use super::Result;
use super::attribute::{Attribute, FromAttribute};

/// Where a node has an argument.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Input(usize),
    Attribute(&'static str),
    /// An attribute that later versions of the operator take as an input.
    Either(usize, &'static str),
}

impl From<usize> for Place {
    fn from(position: usize) -> Self {
        Self::Input(position)
    }
}

impl From<&'static str> for Place {
    fn from(name: &'static str) -> Self {
        Self::Attribute(name)
    }
}

impl From<(usize, &'static str)> for Place {
    fn from((position, name): (usize, &'static str)) -> Self {
        Self::Either(position, name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(position) => write!(f, "input {position}"),
            Self::Attribute(name) | Self::Either(_, name) => write!(f, "`{name}`"),
        }
    }
}

pub(crate) struct Args<'a, 'b> {
    pub(crate) builder: &'b Builder,
    pub(crate) known: &'a Known,
    /// The ONNX operator set.
    pub(crate) version: i64,
    /// How many results the node names, up to the last that it does not leave out.
    pub(crate) result_count: usize,
    /// The type that a TFLite file records for the first result, and whether that is quantized.
    pub(crate) recorded: Option<(Type, bool)>,
    inputs: Vec<(Option<Val<'b>>, Cell<bool>)>,
    attributes: Vec<(String, Attribute, Cell<bool>)>,
}

impl<'a, 'b> Args<'a, 'b> {
    pub(crate) fn new(
        builder: &'b Builder,
        known: &'a Known,
        inputs: &[Option<Val<'b>>],
        attributes: Vec<(String, Attribute)>,
    ) -> Self {
        let inputs = inputs.iter().map(|&input| (input, Cell::new(false))).collect();
        let attributes =
            attributes.into_iter().map(|(name, value)| (name, value, Cell::new(false))).collect();
        Self { builder, known, version: 0, result_count: 1, recorded: None, inputs, attributes }
    }

    pub(crate) fn refuse(&self, problem: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.builder.origin(), problem)
    }

    pub(crate) fn require(&self, holds: bool) -> Result<()> {
        require(self.builder, holds)
    }

    pub(crate) fn malformed(&self) -> Diagnostic {
        malformed(self.builder)
    }

    fn lacks(&self, place: Place) -> Diagnostic {
        self.refuse(format!("lacks its {place}, without which tosaic cannot take it"))
    }

    fn cannot_take(&self, place: Place) -> Diagnostic {
        self.refuse(format!("has a value for its {place} that tosaic cannot take"))
    }

    pub(crate) fn optional_input(&self, position: usize) -> Option<Val<'b>> {
        let (input, read) = self.inputs.get(position)?;
        read.set(true);
        *input
    }

    pub(crate) fn input(&self, position: usize) -> Result<Val<'b>> {
        self.optional_input(position).ok_or_else(|| self.lacks(position.into()))
    }

    /// All inputs, of which there is at least one.
    pub(crate) fn inputs(&self) -> Result<Vec<Val<'b>>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let (_, value, read) = self.attributes.iter().find(|entry| entry.0 == name)?;
        read.set(true);
        Some(value.clone())
    }

    /// An attribute, or an input that must be known, unless it is left out.
    pub(crate) fn optional<T: FromAttribute>(&self, place: impl Into<Place>) -> Result<Option<T>> {
        let place = place.into();
        let known = |position| {
            let tensor =
                |input| {
                    self.known.tensor(input).map(Attribute::Numbers).ok_or_else(|| {
                        self.refuse(format!("has its {place} computed from the model's inputs"))
                    .limit("it must be known when the model is compiled")
                    .help("if an input that never changes decides it, give its value with --fix NAME=VALUE")
                    })
                };
            self.optional_input(position).map(tensor).transpose()
        };
        let value = match place {
            Place::Input(position) => known(position)?,
            Place::Attribute(name) => self.attribute(name),
            Place::Either(position, name) => known(position)?.or_else(|| self.attribute(name)),
        };
        let refusal =
            |value| crate::limits::naming_excess(self.cannot_take(place), Vec::from_attribute(value));
        value.as_ref().map(|value| T::from_attribute(value).ok_or_else(|| refusal(value))).transpose()
    }

    pub(crate) fn get<T: FromAttribute>(&self, place: impl Into<Place> + Copy) -> Result<T> {
        self.optional(place)?.ok_or_else(|| self.lacks(place.into()))
    }

    pub(crate) fn or<T: FromAttribute>(&self, place: impl Into<Place>, default: T) -> Result<T> {
        Ok(self.optional(place)?.unwrap_or(default))
    }

    /// One of a closed set of words.
    pub(crate) fn choice<T: FromStr>(&self, name: &'static str, default: T) -> Result<T> {
        let Some(word) = self.optional::<String>(name)? else { return Ok(default) };
        word.parse()
            .map_err(|_| self.refuse(format!("has the {name} `{word}`, which tosaic does not support")))
    }

    /// Refuses an attribute unless it is left out or has its default.
    pub(crate) fn only_default(&self, name: &'static str, default: i64) -> Result<()> {
        if self.or(name, default)? == default { Ok(()) } else { Err(self.cannot_take(name.into())) }
    }

    /// Marks attributes that make no difference in inference, or that the inputs' types already tell.
    pub(crate) fn ignore(&self, names: &[&str]) {
        self.attributes.iter().filter(|entry| names.contains(&&*entry.0)).for_each(|entry| entry.2.set(true));
    }

    /// Words for the first argument that was not read.
    pub(super) fn unread(&self) -> Option<String> {
        let attribute = self.attributes.iter().find(|entry| !entry.2.get());
        let input = self.inputs.iter().position(|(input, read)| input.is_some() && !read.get());
        let attribute = attribute.map(|entry| format!("the attribute `{}`", entry.0));
        attribute.or(input.map(|position| format!("an input at position {position}")))
    }

    /// An axis of a tensor of `rank`, counted from either end.
    pub(crate) fn wrap(&self, axis: i64, rank: usize) -> Result<usize> {
        let rank = rank as i64;
        self.require((-rank..rank).contains(&axis)).map(|()| axis.rem_euclid(rank) as usize)
    }

    pub(crate) fn axis(&self, place: impl Into<Place>, default: i64, rank: usize) -> Result<usize> {
        self.wrap(self.or(place, default)?, rank)
    }

    /// In the order given, and each only once.
    pub(crate) fn axes(&self, place: impl Into<Place>, rank: usize) -> Result<Option<Vec<usize>>> {
        let wrapped = |axes: Vec<i64>| {
            let axes: Vec<_> = axes.into_iter().map(|axis| self.wrap(axis, rank)).try_collect()?;
            Ok(axes.into_iter().unique().collect())
        };
        self.optional(place)?.map(wrapped).transpose()
    }
}
