//! How much SRAM some steps take, alone and in the cascades that Vela can make of them.

use std::collections::HashMap;

use itertools::Itertools;
use tosa::TensorId;

use crate::steps::Step;

/// A stored tensor.
#[derive(Clone, Copy, Default)]
pub(super) struct Buffer {
    pub(super) rows: usize,
    pub(super) row_bytes: u64,
}

impl Buffer {
    fn bytes(self) -> u64 {
        self.rows as u64 * self.row_bytes
    }
}

pub(super) struct Needs {
    /// For each step, the bytes of all that was made before it and is still wanted.
    pub(super) waiting: Vec<u64>,
    /// For each step, the bytes in use while it runs alone, in a cascade with the next, with the next two, and so on.
    pub(super) cascades: Vec<Vec<u64>>,
}

impl Needs {
    /// The tensors `kept` are wanted after the last step.
    pub(super) fn of(steps: &[Step<'_>], kept: &[TensorId], buffer: impl Fn(TensorId) -> Buffer) -> Self {
        let reads =
            steps.iter().enumerate().flat_map(|(at, step)| step.inputs.iter().map(move |&id| (id, at)));
        let readers = reads.chain(kept.iter().map(|&id| (id, steps.len()))).into_group_map();
        let births: HashMap<_, _> =
            steps.iter().enumerate().map(|(at, step)| (step.output, at + 1)).collect();
        let mut waiting = vec![0; steps.len() + 1];
        for (id, readers) in &readers {
            let (life, bytes) =
                (births.get(id).copied().unwrap_or(0)..=readers[readers.len() - 1], buffer(*id).bytes());
            waiting[life].iter_mut().for_each(|sum| *sum += bytes);
        }

        let cascades = |(first, step): (usize, &Step<'_>)| {
            let result = buffer(step.output).bytes();
            let is_spent =
                |id: &TensorId| readers[id].last() == Some(&first) && buffer(*id).bytes() == result;
            let alone = if step.is_pointwise && step.inputs.iter().any(is_spent) { 0 } else { result };
            let (mut needs, mut rolling) = (vec![waiting[first] + alone], 0);
            for (last, next) in steps[first..].iter().tuple_windows() {
                let handed = buffer(last.output);
                let is_chain = next.inputs.first() == Some(&last.output) && readers[&last.output].len() == 1;
                let Some(rows) = last.rows.and(next.rows).filter(|_| is_chain && next.reads_plainly) else {
                    break;
                };
                // One set of rows is written while another is read.
                rolling += Buffer { rows: handed.rows.min(2 * rows), ..handed }.bytes();
                needs.push(waiting[first] + rolling + buffer(next.output).bytes());
            }
            needs
        };
        Self { cascades: steps.iter().enumerate().map(cascades).collect(), waiting }
    }

    /// With the best cascades.
    pub(super) fn peak(&self) -> u64 {
        let mut from = vec![0; self.cascades.len() + 1];
        for (first, needs) in self.cascades.iter().enumerate().rev() {
            from[first] =
                needs.iter().zip(&from[first + 1..]).map(|(&need, &rest)| need.max(rest)).min().unwrap_or(0);
        }
        from[0]
    }
}
