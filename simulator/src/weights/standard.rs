//! The standard weight decoder, which every Ethos-U has.
//!
//! A stream is a series of slices. A slice holds indices into a palette, and may follow each with
//! the length of a run of zeros. Both are Golomb-Rice coded, in chunks: the unary quotients of up
//! to twelve values come first, and their remainders come after the next chunk's quotients.

use super::bits::{Bits, signed};
use crate::fault::Problem;

const INDICES: usize = 512;
const CHUNK: u32 = 12;
/// The indices pause when they are this far ahead of the runs.
const MOST_INDICES_AHEAD: usize = 8;

/// All the weights of a stream. No bit stands for more than eight, which bounds the result.
pub(super) fn decode(stream: &[u8]) -> Result<Vec<i16>, Problem> {
    let mut bits = Bits::new(stream);
    let mut weights = Vec::with_capacity(stream.len() * 2);
    let mut palette = None;
    let (mut indices, mut runs) = (Values::default(), Values::default());
    while bits.remaining() >= 3 {
        let run_bits = match bits.take(3) {
            width @ 0..=3 => Some(width),
            6 => None,
            7 => {
                bits.skip_to_byte();
                continue;
            }
            _ => return Err(damaged("a reserved code for its runs of zeros")),
        };
        let count = bits.take(15) as usize + 1;
        let index_code = bits.take(3);
        let truncated = bits.take(1) == 1;
        let new_palette = bits.take(1) == 1;
        if new_palette {
            palette = Some(Palette::read(&mut bits));
        }
        let palette = palette.as_ref().ok_or_else(|| damaged("no palette"))?;
        let coding = match index_code {
            width @ 0..=5 => IndexCoding::Rice { width, truncated },
            7 => IndexCoding::Plain { width: palette.index_bits },
            _ => return Err(damaged("a reserved code for its indices")),
        };

        // A slice with a new palette has one more run, which comes before its first weight.
        let leading_runs = usize::from(new_palette);
        indices.restart(count, coding.width());
        runs.restart(run_bits.map_or(0, |_| count + leading_runs), run_bits.unwrap_or(0));
        read_chunks(&mut bits, coding, &mut indices, &mut runs)?;

        if indices.values.iter().any(|&index| index >= INDICES) {
            return Err(damaged("an index of more than nine bits"));
        }
        let values = indices.values.iter().map(|&index| palette.weights[index]);
        if run_bits.is_none() {
            weights.extend(values);
            continue;
        }
        let (leading, following) = runs.values.split_at(leading_runs);
        let mut position = weights.len() + leading.iter().sum::<usize>();
        weights.resize(position + count + following.iter().sum::<usize>(), 0);
        for (weight, run) in values.zip(following) {
            weights[position] = weight;
            position += 1 + run;
        }
    }
    Ok(weights)
}

fn damaged(flaw: &str) -> Problem {
    Problem::Malformed(format!("a slice of the weight stream has {flaw}"))
}

struct Palette {
    /// The listed weights, and after them every weight in turn from some offset.
    weights: [i16; INDICES],
    /// The width of an index that is not compressed.
    index_bits: u32,
}

impl Palette {
    fn read(bits: &mut Bits) -> Self {
        let offset = bits.take(5);
        let listed = match bits.take(5) {
            0 => 0,
            last => last + 1,
        };
        let entry_bits = bits.take(3) + 2;
        let weights = std::array::from_fn(|index| match (index as u32).checked_sub(listed) {
            None => signed(bits.take(entry_bits)),
            Some(beyond) => signed(beyond + offset),
        });
        let index_bits = if listed == 0 { entry_bits } else { listed.next_power_of_two().ilog2() };
        Self { weights, index_bits }
    }
}

#[derive(Clone, Copy)]
enum IndexCoding {
    /// A truncated quotient is at most two, so it needs no mark of its end.
    Rice {
        width: u32,
        truncated: bool,
    },
    Plain {
        width: u32,
    },
}

impl IndexCoding {
    fn width(self) -> u32 {
        match self {
            Self::Rice { width, .. } | Self::Plain { width } => width,
        }
    }
}

/// The indices or the runs of a slice, while they are being read.
#[derive(Default)]
struct Values {
    /// Whole values up to `complete`, and then quotients that wait for their remainders.
    values: Vec<usize>,
    complete: usize,
    wanted: usize,
    remainder_bits: u32,
    /// The part of a quotient that the last chunk left unfinished.
    carry: usize,
}

impl Values {
    fn restart(&mut self, wanted: usize, remainder_bits: u32) {
        self.values.clear();
        (self.complete, self.carry) = (0, 0);
        (self.wanted, self.remainder_bits) = (wanted, remainder_bits);
    }

    fn wants_more(&self) -> bool {
        self.values.len() < self.wanted
    }

    /// Takes `steps` steps. Each adds to the quotient, and says whether that ends it.
    #[inline]
    fn read_quotients(&mut self, steps: u32, mut step: impl FnMut(u32) -> (u32, bool)) {
        // Whether a step ends a quotient is unpredictable, so this avoids branching on it.
        let (mut quotients, mut count) = ([0; CHUNK as usize], 0);
        for index in 0..steps {
            let (amount, ends) = step(index);
            self.carry += amount as usize;
            quotients[count] = self.carry;
            count += usize::from(ends);
            self.carry *= usize::from(!ends);
        }
        self.values.extend_from_slice(&quotients[..count]);
    }

    fn read_remainders(&mut self, bits: &mut Bits, end: usize) {
        let end = end.min(self.wanted);
        for value in &mut self.values[self.complete..end] {
            *value = *value << self.remainder_bits | bits.take(self.remainder_bits) as usize;
        }
        self.complete = end;
    }
}

fn read_chunks(
    bits: &mut Bits,
    coding: IndexCoding,
    indices: &mut Values,
    runs: &mut Values,
) -> Result<(), Problem> {
    while indices.complete < indices.wanted || runs.complete < runs.wanted {
        let (indices_before, runs_before) = (indices.values.len(), runs.values.len());
        let has_indices =
            indices.wants_more() && (runs.wanted == 0 || indices_before < runs_before + MOST_INDICES_AHEAD);
        let has_runs = runs.wants_more() && runs_before <= indices_before;

        // A step of an index adds 0, 1 or 2. One bit says "at least 1", and a later one says "2".
        let at_least_one = match coding {
            IndexCoding::Rice { .. } if has_indices => bits.take(CHUNK),
            _ => 0,
        };
        if has_runs {
            let steps = if runs.remainder_bits < 3 { CHUNK } else { 8 };
            let unary = bits.take(steps);
            runs.read_quotients(steps, |step| (unary >> step & 1, unary >> step & 1 == 0));
        }
        if has_indices {
            let (steps, truncated) = match coding {
                IndexCoding::Rice { truncated, .. } => (CHUNK, truncated),
                IndexCoding::Plain { width } => (if width > 5 { 8 } else { CHUNK }, false),
            };
            let mut twos = bits.take(at_least_one.count_ones());
            indices.read_quotients(steps, |step| {
                let one = at_least_one >> step & 1;
                let two = one & twos;
                twos >>= one;
                (one + two, truncated | (two == 0))
            });
            indices.values.truncate(indices.wanted);
        }
        indices.read_remainders(bits, indices_before);
        runs.read_remainders(bits, runs_before);
        if bits.overran() {
            return Err(damaged("no end"));
        }
    }
    runs.values.truncate(runs.wanted);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    // What Vela's encoder makes of the weights in the next test.
    const DENSE: &[u8] =
        b"\x3e\x01\x5c\xe0\xa9\xc7\xdc\xa6\x51\x8a\x21\xf4\xb9\x0c\xbf\x6e\xab\xa6\xe8\x99\x4d\xd0\
        \xe3\x34\x49\x41\x0c\x40\x6a\x5b\x41\xf7\x6c\xa5\x9d\xf1\xec\xe5\x8d\x53\x2f\x7c\x48\x10\
        \xa6\x00\x34\x06\x02\xc5\x88\x40\xce\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
    const SPARSE: &[u8] =
        b"\x83\x00\xdc\x3f\x8c\x4c\x96\x5c\xa6\x55\x4b\x4b\x4b\x4b\x04\x6a\x40\xaa\x69\x01\x10\x15\
        \x00\x01\x20\x00\xc0\x09\x80\xfc\xff\xff";

    #[test]
    fn encoded_weights_come_back() {
        let dense: Vec<i16> = (0..40).map(|i| i * i * 7 % 61 - 30).collect();
        let sparse: Vec<i16> = (0..200).map(|i| if i % 9 == 4 { (i % 5 - 2) * 50 } else { 0 }).collect();
        assert_eq!(decode(DENSE).unwrap(), dense);
        assert_eq!(decode(SPARSE).unwrap(), sparse);
    }

    #[test]
    fn a_stream_that_is_cut_short_is_refused() {
        assert!(matches!(decode(&SPARSE[..10]), Err(Problem::Malformed(_))));
    }

    #[test]
    fn damaged_streams_give_an_error_or_a_bounded_result() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..20_000 {
            let mut stream = [DENSE, SPARSE][round % 2].to_vec();
            for _ in 0..random.usize(1..6) {
                let byte = random.usize(..stream.len());
                stream[byte] ^= 1 << random.u8(..8);
            }
            if let Ok(weights) = decode(&stream) {
                assert!(weights.len() <= stream.len() * 64);
            }
        }
    }
}
