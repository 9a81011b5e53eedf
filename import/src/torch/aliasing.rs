//! Which memory a node's results share with its operands.

use graph::Val;
use itertools::Itertools;

use super::memory::View;
use super::row::Aliasing;
use super::table::Call;
use super::walk::{Importer, Scope};
use crate::torch::archive::schema::{Node, TensorMeta};

impl<'b> Importer<'b> {
    /// Puts a node's result, given by its position and name, in the memory that PyTorch would put it in. Each part of a
    /// complex tensor has a memory of its own.
    pub(super) fn place(
        &mut self,
        scope: &Scope<'_, 'b>,
        node: &Node,
        call: &Call,
        (at, name, is_imaginary): (usize, &str, bool),
        value: Val<'b>,
        refused: bool,
    ) -> View<'b> {
        let out = node.inputs.iter().find(|input| input.name == "out");
        let mut tensors = out.into_iter().chain(&node.inputs).map(|input| input.arg.names());
        let sources = tensors.find(|names| !names.is_empty()).unwrap_or_default();
        let source = sources.get(at).or(sources.first()).copied();
        let Some((source, binding)) = source.and_then(|name| Some((name, scope.bindings.get(name)?))) else {
            return self.memory.allocate(value);
        };
        if call.name == "view_as_real" {
            let pairs = self.memory.allocate(value);
            binding.views().for_each(|part| self.memory.tie(pairs, part));
            return pairs;
        }
        let view = binding.imaginary.filter(|_| is_imaginary || call.name == "imag").unwrap_or(binding.view);
        let aliasing = call.row.filter(|_| !call.copies).map_or(Aliasing::Never, |row| row.aliasing);

        if (call.in_place || out.is_some()) && aliasing == Aliasing::Never && view.ty() == value.ty() {
            self.memory.write(view, value);
            return view;
        }
        let is_view = match aliasing {
            // A write to a refused result may be meant for its operand.
            _ if refused => true,
            Aliasing::Never => false,
            Aliasing::Always => true,
            Aliasing::IfPossible => {
                let [before, after] = [source, name].map(|name| {
                    scope.graph.tensor_values.get(name).map(|meta| (meta.dtype, self.runs(meta)))
                });
                before == after
            }
        };
        if is_view { self.memory.view(view, value) } else { self.memory.allocate(value) }
    }

    /// The order in which a tensor's elements lie in memory, as the fewest pairs of a length and a stride.
    fn runs(&self, meta: &TensorMeta) -> Vec<(usize, usize)> {
        let size = |recorded| self.symbols.size(recorded).unwrap_or_default();
        let axes = meta.sizes.iter().map(size).zip(meta.strides.iter().map(size)).filter(|axis| axis.0 != 1);
        axes.coalesce(|outer, inner| {
            let adjoin = inner.0.checked_mul(inner.1) == Some(outer.1);
            if adjoin { Ok((outer.0.saturating_mul(inner.0), inner.1)) } else { Err((outer, inner)) }
        })
        .collect()
    }
}
