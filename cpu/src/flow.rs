//! The least cut of a network.

use std::collections::VecDeque;

pub(crate) const UNCUTTABLE: usize = usize::MAX / 2;

pub(crate) struct Network {
    /// Each edge's end, and the room that it has left. Edges `2i` and `2i + 1` are each other's reverse.
    edges: Vec<(usize, usize)>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    pub(crate) fn new(points: usize) -> Self {
        Self { edges: Vec::new(), leaving: vec![Vec::new(); points] }
    }

    pub(crate) fn point(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    pub(crate) fn join(&mut self, from: usize, to: usize, cost: usize) {
        for (from, to, room) in [(from, to, cost), (to, from, 0)] {
            self.leaving[from].push(self.edges.len());
            self.edges.push((to, room));
        }
    }

    /// Whether each point is on the source's side, in the least cut that leaves the fewest there.
    pub(crate) fn least_cut(mut self, source: usize, sink: usize) -> Vec<bool> {
        loop {
            let mut reached_by = vec![None; self.leaving.len()];
            let mut pending = VecDeque::from([source]);
            while let Some(point) = pending.pop_front() {
                for &edge in &self.leaving[point] {
                    let (end, room) = self.edges[edge];
                    if room > 0 && end != source && reached_by[end].is_none() {
                        reached_by[end] = Some(edge);
                        pending.push_back(end);
                    }
                }
            }
            let path: Vec<usize> =
                std::iter::successors(reached_by[sink], |edge| reached_by[self.edges[edge ^ 1].0]).collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).min() else {
                return reached_by
                    .iter()
                    .enumerate()
                    .map(|(point, by)| point == source || by.is_some())
                    .collect();
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }
}
