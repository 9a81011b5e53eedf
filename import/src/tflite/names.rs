//! Tensors need not have names of their own, and ports and layers must.

use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// `name`, with a count after it if it is taken.
    pub(super) fn unique(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        while self.0.contains_key(&candidate) {
            let count = self.0.entry(name.to_owned()).or_default();
            *count += 1;
            candidate = format!("{name}_{count}");
        }
        self.0.insert(candidate.clone(), 0);
        candidate
    }
}
