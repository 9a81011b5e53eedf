//! The regions of loops, for passes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::{Graph, Loop, Op};

impl Graph {
    /// Puts what `change` makes of each region of a loop in its place. It must keep the region's ports.
    pub fn change_regions<E>(mut self, change: impl Fn(&Self) -> Result<Self, E>) -> Result<Self, E> {
        let mut changed = HashMap::new();
        for id in self.nodes.ids().collect::<Vec<_>>() {
            let Op::Loop(Loop { regions, .. }) = &mut self.nodes[id].op else { continue };
            // The old regions are kept, so that no new ones get their address.
            let (_, new) = match changed.entry(Arc::as_ptr(regions)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    place.insert((regions.clone(), Arc::new([change(&regions[0])?, change(&regions[1])?])))
                }
            };
            *regions = new.clone();
        }
        Ok(self)
    }
}
