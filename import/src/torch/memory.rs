//! In-place writes and the views that see them, turned into plain data flow.
//!
//! A view is a chain of movement operators on its storage's contents. After a write the chain is replayed on
//! the new contents, and a write through the view runs the chain backwards.

use graph::{Diagnostic, Function, Op, Type, Val, compose};

/// A PyTorch tensor.
#[derive(Clone, Copy)]
pub(super) struct View<'b> {
    storage: usize,
    /// What the storage held when `value` was made from it.
    base: Val<'b>,
    value: Val<'b>,
}

impl View<'_> {
    pub(super) fn ty(self) -> Type {
        self.value.ty()
    }
}

/// The present contents of each storage.
#[derive(Clone, Default)]
pub(super) struct Memory<'b> {
    contents: Vec<Val<'b>>,
    /// Pairs of storages that are one in PyTorch.
    ties: Vec<[usize; 2]>,
}

/// The values from `view` down to `base`, without that. `None` if they are not one chain.
fn chain<'b>(base: Val<'b>, view: Val<'b>) -> Option<Vec<Val<'b>>> {
    let (mut chain, mut step) = (Vec::new(), view);
    while step.id() > base.id() {
        chain.push(step);
        step = *step.operands().first()?;
    }
    (step.id() == base.id()).then_some(chain)
}

/// `base`, with `new` in the place of the elements that were moved out of it to make `view`.
pub(super) fn write_through<'b>(base: Val<'b>, view: Val<'b>, new: Val<'b>) -> Val<'b> {
    chain(base, view).into_iter().flatten().fold(new, |new, step| put_back(step, new))
}

impl<'b> Memory<'b> {
    pub(super) fn allocate(&mut self, value: Val<'b>) -> View<'b> {
        self.contents.push(value);
        View { storage: self.contents.len() - 1, base: value, value }
    }

    /// The view that `value` is, having been moved out of what `parent` reads now.
    pub(super) fn view(&mut self, parent: View<'b>, value: Val<'b>) -> View<'b> {
        let view = View { storage: parent.storage, base: self.contents[parent.storage], value };
        if chain(view.base, value).is_some() { view } else { self.allocate(value) }
    }

    pub(super) fn is_stale(&self, view: View<'b>) -> bool {
        self.contents[view.storage].id() != view.base.id()
    }

    pub(super) fn read(&self, view: View<'b>) -> Val<'b> {
        if !self.is_stale(view) {
            return view.value;
        }
        chain(view.base, view.value)
            .into_iter()
            .flatten()
            .rev()
            .fold(self.contents[view.storage], |moved, step| {
                step.builder().add(step.op(), &[&[moved], &step.operands()[1..]].concat())
            })
    }

    /// Undoes the writes to the storages that `earlier` has, and gives the memory as it was with them.
    pub(super) fn rewind(&mut self, earlier: &Self) -> Self {
        let later = Self { contents: self.contents[..earlier.contents.len()].to_vec(), ties: Vec::new() };
        self.contents[..earlier.contents.len()].copy_from_slice(&earlier.contents);
        later
    }

    /// Where `other` holds something else, `choose` gets its contents and then these.
    pub(super) fn merge(&mut self, other: &Self, choose: impl Fn(Val<'b>, Val<'b>) -> Val<'b>) {
        for (own, &other) in
            self.contents.iter_mut().zip(&other.contents).filter(|(own, other)| *own != *other)
        {
            *own = choose(other, *own);
        }
    }

    /// `value` has the view's type.
    pub(super) fn write(&mut self, view: View<'b>, value: Val<'b>) {
        self.contents[view.storage] = write_through(self.contents[view.storage], self.read(view), value);
        let tied = |tie: &&[usize; 2]| tie.contains(&view.storage);
        for &other in self.ties.iter().filter(tied).flatten().filter(|&&other| other != view.storage) {
            let refusal = Diagnostic::new(
                &value.builder().origin(),
                "writes to complex numbers that are also read through view_as_real",
            );
            let refusal = refusal.help("clone the result of view_as_real").into();
            self.contents[other] =
                value.builder().add(Op::Opaque(self.contents[other].ty(), refusal), &[value]);
        }
    }

    /// Notes that a write to either view would show in the other, so that reading that one then is refused.
    pub(super) fn tie(&mut self, a: View<'b>, b: View<'b>) {
        self.ties.push([a.storage, b.storage]);
    }
}

/// The operand of `step`, changed so that `step` would give `new`.
fn put_back<'b>(step: Val<'b>, new: Val<'b>) -> Val<'b> {
    let (builder, operands) = (step.builder(), step.operands());
    let whole = operands[0];
    let refuse = |why| builder.add(Op::Opaque(whole.ty(), why), &[whole, new]);
    match step.op() {
        Op::Reshape(_) => new.reshape(&whole.shape()),
        Op::Permute(order) => new.permute(&graph::inverse(&order)),
        Op::Slice(spans) => compose::update_slice(whole, &spans, new),
        Op::Gather { axis } => compose::scatter(whole, axis, operands[1], new, false),
        Op::Map(Function::Neg) => -new,
        Op::Cast(_) => new.cast(whole.dtype()),
        Op::Opaque(_, why) => refuse(why),
        _ => refuse(Box::new(
            Diagnostic::new(&builder.origin(), "writes to an expanded tensor, whose elements share memory")
                .help("clone the tensor before writing to it"),
        )),
    }
}
