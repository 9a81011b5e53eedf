//! Disjoint sets.

use graph::ValueId;

/// What sets can be made of.
pub(crate) trait Numbered: Copy + Eq {
    fn number(self) -> usize;
}

impl Numbered for ValueId {
    fn number(self) -> usize {
        self.index()
    }
}

impl Numbered for usize {
    fn number(self) -> usize {
        self
    }
}

pub(crate) struct DisjointSets<T> {
    parents: Vec<T>,
}

impl DisjointSets<ValueId> {
    pub(crate) fn new(graph: &graph::Graph) -> Self {
        Self::of(graph.nodes().map(|(id, _)| id))
    }
}

impl<T: Numbered> DisjointSets<T> {
    /// A set for each member. They come in the order of their numbers, from 0.
    pub(crate) fn of(members: impl Iterator<Item = T>) -> Self {
        Self { parents: members.collect() }
    }

    /// The member that stands for the set.
    pub(crate) fn root(&mut self, mut member: T) -> T {
        while self.parents[member.number()] != member {
            let grandparent = self.parents[self.parents[member.number()].number()];
            self.parents[member.number()] = grandparent;
            member = grandparent;
        }
        member
    }

    /// The joined set keeps the root of the first.
    pub(crate) fn join(&mut self, first: T, second: T) {
        let (first, second) = (self.root(first), self.root(second));
        self.parents[second.number()] = first;
    }
}
