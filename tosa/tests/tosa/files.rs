//! Writing and reading, of sound files and of damaged ones.

use expect_test::expect;
use proptest::prelude::*;
use tosaic_tosa::DType::{Fp32, Int32};
use tosaic_tosa::flat::{Field, Offset, Writer};
use tosaic_tosa::{Executor, Graph, Op, Target, Tensor, WriteError};

use crate::random::{Dice, dice, seeded};

/// Goes as far as the file allows. Any refusal is fine.
fn use_file(bytes: &[u8], dice: &mut Dice) {
    let Ok(graph) = Graph::from_bytes(bytes) else { return };
    let _ = (graph.to_string(), graph.summary(), graph.violations(Target::INT), graph.to_bytes());
    let Ok(executor) = Executor::new(&graph) else { return };
    // A damaged size can be valid, and merely large.
    if graph.tensors().all(|(_, info)| info.count() < 100_000) {
        let inputs =
            Vec::from_iter(graph.inputs().iter().map(|&id| dice.tensor(graph[id].dtype, &graph[id].shape)));
        let _ = executor.run(&inputs);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_valid_graph_reads_back_equal(mut dice in dice()) {
        let graph = dice.graph();
        prop_assert_eq!(graph.validate(Target::FULL), Ok(()));
        let bytes = graph.to_bytes().unwrap();
        let back = Graph::from_bytes(&bytes).unwrap();
        prop_assert_eq!(&back, &graph);
        prop_assert_eq!(back.to_bytes().unwrap(), bytes);
    }

    #[test]
    fn no_damage_causes_a_panic(mut dice in dice()) {
        let graph = if dice.below(4) > 0 { dice.graph() } else { crate::extensions::gated_total() };
        let bytes = graph.to_bytes().unwrap();
        use_file(&bytes[..dice.below(bytes.len())], &mut dice);
        for _ in 0..12 {
            let mut damaged = bytes.clone();
            for _ in 0..1 + dice.below(2) {
                let word = &mut damaged.as_chunks_mut().0[dice.below(bytes.len() / 4)];
                let (old, bit) = (i32::from_le_bytes(*word), 1 << dice.below(32));
                *word = dice.pick(&[old ^ bit, old.wrapping_add(1), old.wrapping_sub(1), 0, -1, i32::MAX]).to_le_bytes();
            }
            use_file(&damaged, &mut dice);
        }
    }
}

#[test]
fn constants_are_aligned_in_a_buffer_that_never_grew() {
    let mut graph = Graph::new();
    for (name, marker) in [("a", 0x5151_5151), ("bb", 0x5252_5252), ("ccccc", 0x5353_5353)] {
        graph.add_constant(name, Tensor::new(&[100_001], vec![marker; 100_001]));
    }
    let bytes = graph.to_bytes().unwrap();
    for marker in [0x51, 0x52, 0x53] {
        assert_eq!(bytes.windows(8).position(|window| window == [marker; 8]).unwrap() % 8, 0);
    }
    assert!(bytes.capacity() < bytes.len() + 2000);
}

#[test]
fn what_the_format_cannot_hold_is_refused() {
    let mut graph = Graph::new();
    graph.add_input("x", Fp32, &[1 << 31]);
    assert_eq!(graph.to_bytes(), Err(WriteError::OutOfRange));
    let (mut graph, weight) = (Graph::new(), Tensor::new(&[1 << 20], vec![0i8; 1 << 20]));
    (0..2048).for_each(|_| _ = graph.add_constant("w", weight.clone()));
    assert!(matches!(graph.to_bytes(), Err(WriteError::TooLarge(_))));
}

const ABS: u8 = 32;
const CUSTOM: u8 = 69;
const REVERSE: u8 = 58;
const CONST: u8 = 67;
const CONST_SHAPE: u8 = 75;
const SHAPE: i32 = 10;
const INT32: i32 = 5;

type Names = &'static [&'static str];

/// A file as another tool might write it, with the schema's own numbers. Its output is `y`.
#[derive(Clone)]
struct Foreign {
    version: [i32; 3],
    /// Name, type, size, data.
    tensors: Vec<(&'static str, i32, i32, &'static [u8])>,
    /// Number, axis, operands, results.
    operators: Vec<(u8, Option<i32>, Names, Names)>,
}

impl Foreign {
    /// Its operators are out of order, one lacks its empty attribute table, and its data is padded.
    fn new() -> Self {
        Self {
            version: [1, 0, 2],
            tensors: vec![("c", INT32, 1, &[0xf9, 0xff, 0xff, 0xff, 0, 0, 0, 0]), ("y", INT32, 1, &[])],
            operators: vec![(ABS, None, &["c"], &["y"]), (CONST, None, &[], &["c"])],
        }
    }

    fn block(&self, out: &mut Writer) -> Offset {
        let tensors = Vec::from_iter(self.tensors.iter().map(|&(name, dtype, size, data)| {
            let fields = [
                out.string(name).into(),
                out.vector(&[size]).into(),
                Field::Int(dtype),
                out.bytes(data, 8).into(),
            ];
            out.table(&fields)
        }));
        let operators = Vec::from_iter(self.operators.iter().map(|&(code, axis, inputs, outputs)| {
            let [kind, table] = match axis {
                Some(axis) => [Field::Byte(code), out.table(&[Field::Int(axis)]).into()],
                None => [Field::Absent; 2],
            };
            let [inputs, outputs] = [inputs, outputs].map(|names| out.strings(names.iter().copied()).into());
            out.table(&[Field::Int(code.into()), kind, table, inputs, outputs])
        }));
        let [operators, tensors, outputs] =
            [out.vector(&operators), out.vector(&tensors), out.strings(["y"])];
        out.table(&[Field::Absent, operators.into(), tensors.into(), Field::Absent, outputs.into()])
    }

    fn bytes(&self) -> Vec<u8> {
        let mut out = Writer::with_capacity(0);
        let block = self.block(&mut out);
        let blocks = out.vector(&[block]);
        let region = out.table(&[Field::Absent, blocks.into()]);
        let fields = [out.table(&self.version.map(Field::Int)).into(), out.vector(&[region]).into()];
        let root = out.table(&fields);
        out.finish(root, "TOSA")
    }
}

#[test]
fn another_tools_habits_are_understood() {
    let mut expected = Graph::new();
    let c = expected.add_constant("c", Tensor::new(&[1], vec![-7]));
    let y = expected.add("y", Op::Abs, &[c], Int32, &[1]);
    expected.add_output(y);
    assert_eq!(Graph::from_bytes(&Foreign::new().bytes()), Ok(expected));
}

#[test]
fn an_empty_shape_may_be_padded() {
    let (tensors, operators) =
        (vec![("y", SHAPE, 0, &[0; 8][..])], vec![(CONST_SHAPE, None, &[][..], &["y"][..])]);
    let graph = Graph::from_bytes(&Foreign { tensors, operators, ..Foreign::new() }.bytes()).unwrap();
    assert_eq!(graph.shape_constant(graph.outputs()[0]), Some(&[][..]));
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let changes: [fn(&mut Foreign); 15] = [
        |file| file.version = [0, 80, 0],
        |file| file.version = [1, 1, 0],
        |file| file.tensors[0].1 = 99,
        |file| file.tensors[0].2 = 3,
        |file| file.tensors[1].2 = -1,
        |file| file.tensors[1].0 = "c",
        |file| file.tensors[1].0 = "z",
        |file| file.operators[0].0 = CUSTOM,
        |file| file.operators[0].0 = 76,
        |file| file.operators[0].0 = REVERSE,
        |file| file.operators[0] = (REVERSE, Some(-1), &["c"], &["y"]),
        |file| file.operators[0].2 = &["nothing"],
        |file| file.operators[0].2 = &["y"],
        |file| file.operators[0].3 = &[],
        |file| file.operators.push((ABS, None, &["c"], &["y"])),
    ];
    let files = changes.map(|change| {
        let mut file = Foreign::new();
        change(&mut file);
        file.bytes()
    });
    let others = [b"PK".to_vec(), Foreign::new().bytes()[..40].to_vec()];
    let refusals =
        others.iter().chain(&files).map(|bytes| format!("{}\n", Graph::from_bytes(bytes).unwrap_err()));
    expect![[r#"
        not a TOSA flatbuffer: it lacks the identifier `TOSA`
        the TOSA flatbuffer is damaged or cut short (Range [60, 64) is out of bounds)
        the file is TOSA version 0.80.0, and only 1.0.x is supported
        the file is TOSA version 1.1.0, and only 1.0.x is supported
        tensor `c`: TOSA 1.0 has no type number 99
        CONST `c`: int32[3] takes 12 bytes, and the file has 8
        tensor `y`: shape [-1] has a negative number
        tensor `c` is declared twice
        tensor `y` is not declared
        the operator CUSTOM is not supported
        TOSA 1.0 has no operator number 76
        REVERSE `y`: its attributes are missing
        REVERSE `y`: axis -1 is negative
        tensor `nothing` is used, but nothing gives it a value
        tensor `y` depends on a cycle of operators
        ABS has no result in the file
        tensor `y` is given a value twice
    "#]]
    .assert_eq(&refusals.collect::<String>());
}
