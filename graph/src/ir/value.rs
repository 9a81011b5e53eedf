//! Value ids, and tables of facts about values.

use std::fmt;
use std::ops::{Index, IndexMut};

/// A node of one graph, and the value that it makes. Ids ascend in execution order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for ValueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// One fact for each value of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueMap<T>(Vec<T>);

impl<T> ValueMap<T> {
    /// Adds the fact for the next value.
    pub fn push(&mut self, fact: T) -> ValueId {
        self.0.push(fact);
        ValueId(self.0.len() as u32 - 1)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + Clone + use<T> {
        self.ids_from(0)
    }

    pub(super) fn ids_from(
        &self,
        first: usize,
    ) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + Clone + use<T> {
        (first as u32..self.0.len() as u32).map(ValueId)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ValueId, &T)> + ExactSizeIterator + Clone {
        self.ids().zip(&self.0)
    }
}

impl<T> Default for ValueMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<T> for ValueMap<T> {
    fn from_iter<I: IntoIterator<Item = T>>(facts: I) -> Self {
        Self(facts.into_iter().collect())
    }
}

impl<T> Index<ValueId> for ValueMap<T> {
    type Output = T;

    fn index(&self, id: ValueId) -> &T {
        &self.0[id.index()]
    }
}

impl<T> IndexMut<ValueId> for ValueMap<T> {
    fn index_mut(&mut self, id: ValueId) -> &mut T {
        &mut self.0[id.index()]
    }
}
