//! Room in one arena for buffers whose lives are known.

use std::cmp::Reverse;
use std::ops::Index;

use itertools::Itertools;

const ALIGNMENT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer(usize);

struct Life {
    bytes: usize,
    /// The first and the last step that uses it.
    steps: Option<[usize; 2]>,
}

/// The steps of a program, and the buffers that each uses.
#[derive(Default)]
pub struct Timeline {
    lives: Vec<Life>,
    now: usize,
    /// The working memory of each call of the NPU, which begins where the arena does.
    calls: Vec<Buffer>,
    /// Where an NPU's port is, and the step of its call. A buffer that lies there needs no copy.
    ports: Vec<(Buffer, usize, usize)>,
}

/// The offset of each buffer.
pub struct Arena {
    offsets: Vec<usize>,
    pub size: usize,
}

impl Timeline {
    pub fn buffer(&mut self, bytes: usize) -> Buffer {
        self.lives.push(Life { bytes, steps: None });
        Buffer(self.lives.len() - 1)
    }

    pub fn step(&mut self) {
        self.now += 1;
    }

    /// Notes that the present step reads or writes the buffer.
    pub fn touch(&mut self, buffer: Buffer) {
        self.lives[buffer.0].steps.get_or_insert([self.now; 2])[1] = self.now;
    }

    /// Notes that the buffer is filled before the first step.
    pub fn given(&mut self, buffer: Buffer) {
        self.lives[buffer.0].steps.get_or_insert([0; 2])[0] = 0;
    }

    /// A step in which the NPU works in the first `bytes` of the arena, with its ports at these offsets.
    pub fn call_npu(&mut self, bytes: usize, ports: impl IntoIterator<Item = (Buffer, usize)>) {
        self.step();
        let call = self.buffer(bytes);
        self.touch(call);
        self.calls.push(call);
        for (buffer, offset) in ports {
            self.touch(buffer);
            self.ports.push((buffer, offset, self.now));
        }
    }

    /// `results` are read after the last step.
    pub fn finish(mut self, results: &[Buffer]) -> Arena {
        self.step();
        results.iter().for_each(|&result| self.touch(result));
        let (mut offsets, mut taken) = (vec![None; self.lives.len()], Vec::<([usize; 2], [usize; 2])>::new());
        let meeting = |taken: &[([usize; 2], [usize; 2])], [first, last]: [usize; 2]| {
            taken
                .iter()
                .filter(|([from, to], _)| *from <= last && first <= *to)
                .map(|it| it.1)
                .sorted()
                .collect_vec()
        };
        for &Buffer(call) in &self.calls {
            offsets[call] = Some(0);
            taken.extend(self.lives[call].steps.map(|steps| (steps, [0, self.lives[call].bytes])));
        }
        // A port can stay where the NPU has it if its life begins or ends with that call.
        for &(Buffer(index), offset, call) in
            self.ports.iter().sorted_by_key(|port| Reverse(self.lives[port.0.0].bytes))
        {
            let Life { bytes, steps: Some([first, last]) } = self.lives[index] else { continue };
            let steps =
                if first == call { [first + 1, last] } else { [first, last - usize::from(last == call)] };
            let is_free =
                meeting(&taken, steps).iter().all(|&[start, end]| end <= offset || offset + bytes <= start);
            if offsets[index].is_none() && is_free {
                offsets[index] = Some(offset);
                taken.push((steps, [offset, offset + bytes]));
            }
        }
        for (index, life) in self.lives.iter().enumerate().sorted_by_key(|(_, life)| Reverse(life.bytes)) {
            let Some(steps) = life.steps.filter(|_| offsets[index].is_none()) else { continue };
            let past = |offset: usize, [start, end]: [usize; 2]| match offset + life.bytes <= start {
                true => offset,
                false => offset.max(end.next_multiple_of(ALIGNMENT)),
            };
            let offset = meeting(&taken, steps).into_iter().fold(0, past);
            offsets[index] = Some(offset);
            taken.push((steps, [offset, offset + life.bytes]));
        }
        let size = taken.iter().map(|(_, [_, end])| *end).max().unwrap_or(0);
        Arena { offsets: offsets.into_iter().map(Option::unwrap_or_default).collect(), size }
    }
}

impl Index<Buffer> for Arena {
    type Output = usize;

    fn index(&self, buffer: Buffer) -> &usize {
        &self.offsets[buffer.0]
    }
}

#[test]
fn a_port_stays_in_place_unless_another_call_would_destroy_it() {
    let mut timeline = Timeline::default();
    let [input, skip, passed, last] = [32; 4].map(|bytes| timeline.buffer(bytes));
    timeline.given(input);
    timeline.call_npu(96, [(input, 0), (skip, 0), (passed, 64)]);
    timeline.step();
    timeline.touch(passed);
    timeline.call_npu(96, [(last, 32)]);
    let arena = timeline.finish(&[skip, last]);
    assert_eq!(([input, skip, passed, last].map(|buffer| arena[buffer]), arena.size), ([0, 96, 64, 32], 128));
}
