//! Layers that only a CPU runs, lengths that the data decides, and loops.

use graph::{CpuChoice, Op, Span};

use super::*;

fn for_cpu(name: &str) -> Imported {
    let cpu = CpuChoice { auto: true, max_rows: 20, ..CpuChoice::default() };
    import(fixture(name, "pt2"), &ImportOptions { cpu, ..ImportOptions::default() }).unwrap()
}

#[test]
fn routines_give_pytorchs_answers() {
    assert_agrees("models/routines", &for_cpu("models/routines"));
}

#[test]
fn loops_of_a_fixed_count_are_unrolled() {
    assert_agrees("models/loops", &imported("models/loops"));
}

#[test]
fn padded_outputs_are_pytorchs_and_then_zeros() {
    let Imported { graph, examples, .. } = for_cpu("models/lengths");
    let mut got = Interpreter::new(&graph).run(&examples.unwrap()).unwrap();
    for length in &graph.lengths {
        let (padded, count) = (got[length.output].clone(), got[length.count].uniform().unwrap() as usize);
        let rows = |start, length| {
            let mut spans = padded.shape().iter().map(|&length| Span::new(0, length)).collect_vec();
            spans[0] = Span::new(start, length);
            Op::Slice(spans).evaluate(&[&padded]).unwrap()
        };
        assert_eq!((length.axis, padded.shape()[0], rows(count, 20 - count).uniform()), (0, 20, Some(0.0)));
        got[length.output] = rows(0, count);
    }
    let expected = stored("models/lengths", "out", 0);
    assert_close("lengths", &got[..expected.len()], &expected);
}

#[test]
fn a_step_that_would_count_the_padding_is_refused() {
    let Imported { graph, examples, .. } = for_cpu("models/mean_of_chosen");
    let refusal = Interpreter::new(&graph).run(&examples.unwrap()).unwrap_err();
    assert_eq!(refusal.origin.operator, "aten.mean");
    assert_eq!(refusal.problem, "works along an axis whose length depends on the data");
}
