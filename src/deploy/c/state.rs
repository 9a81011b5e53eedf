//! Where state stays from one run to the next, so that as little of it as possible is copied.

use std::ops::Range;

/// The bytes of the arena that each of the program's inputs and outputs takes, state included.
pub(super) struct Ports {
    pub(super) inputs: Vec<Range<usize>>,
    pub(super) outputs: Vec<Range<usize>>,
}

impl Ports {
    /// The offset at which the state with this input and this output can wait for the next run. That is one of its
    /// own two, unless other ports lie on both. If the two are one place, nothing is copied.
    pub(super) fn resting_place(&self, input: usize, output: usize) -> Option<usize> {
        let others = || {
            let but = |own: usize| move |&(place, _): &(usize, _)| place != own;
            self.inputs
                .iter()
                .enumerate()
                .filter(but(input))
                .chain(self.outputs.iter().enumerate().filter(but(output)))
        };
        let is_alone =
            |own: &&Range<usize>| others().all(|(_, it)| it.end <= own.start || own.end <= it.start);
        [&self.outputs[output], &self.inputs[input]].into_iter().find(is_alone).map(|own| own.start)
    }
}

#[test]
fn state_never_rests_under_another_port() {
    let place = |inputs: [usize; 2], outputs: [usize; 2]| {
        let [inputs, outputs] = [inputs, outputs].map(|starts| starts.map(|start| start..start + 32).into());
        Ports { inputs, outputs }.resting_place(1, 1)
    };
    assert_eq!(place([0, 32], [0, 32]), Some(32));
    assert_eq!(place([0, 32], [32, 64]), Some(64));
    assert_eq!(place([0, 32], [64, 16]), Some(32));
    assert_eq!(place([0, 32], [32, 0]), None);
    assert_eq!(place([0, 32], [32, 32]), None);
}
