//! Wrong, repacked and damaged files. `PROPTEST_CASES` makes the fuzz tests longer.

use std::fs;
use std::io::Cursor;

use expect_test::expect;
use graph::Op;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{Members, assert_agrees, fixture, imported, members, zipped};
use crate::torch::import_from;
use crate::{ImportOptions, Imported, ReadError, rows};

fn unpacked(name: &str) -> Members {
    members(&fs::read(fixture(name, "pt2")).unwrap())
}

fn read(bytes: &[u8]) -> Result<Imported, ReadError> {
    import_from(Cursor::new(bytes), &ImportOptions::default())
}

fn member<'m>(members: &'m mut Members, ending: &str) -> &'m mut Vec<u8> {
    members.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap().1
}

/// The fixture with the first `old` in one of its JSON members replaced.
fn edited(name: &str, ending: &str, old: &str, new: &str) -> Vec<u8> {
    let mut members = unpacked(name);
    let json = member(&mut members, ending);
    *json = str::from_utf8(json).unwrap().replacen(old, new, 1).into_bytes();
    zipped(&members)
}

#[test]
fn a_repacked_archive_reads_as_the_original() {
    for name in ["models/weights", "models/weights_2_7"] {
        let renamings: [fn(&str) -> String; 3] = [
            |name| format!("Downloads/my model/{name}"),
            |name| name.replace('/', "\\"),
            |name| name.split_once('/').map_or(name, |(_, rest)| rest).to_owned(),
        ];
        for rename in renamings {
            let mut members: Members =
                unpacked(name).into_iter().map(|(name, bytes)| (rename(&name), bytes)).collect();
            members.insert("__MACOSX/models/._model.json".to_owned(), vec![0; 8]);
            assert_agrees(name, &read(&zipped(&members)).unwrap());
        }
    }
}

/// PyTorch puts 76 bytes of zip64 records after the directory. Under a folder of eight letters, as that of
/// `resnet18.pt2`, the directory's first entry is just as long.
#[test]
fn an_archive_reads_as_pytorch_zipped_it() {
    assert_agrees("models/verbatim", &imported("models/verbatim"));
}

#[test]
fn other_kinds_of_zip_are_named() {
    let zip = |names: &[&str]| zipped(&names.iter().map(|&name| (name.to_owned(), Vec::new())).collect());
    let files =
        [zip(&["m/data.pkl", "m/constants.pkl"]), zip(&["m/data.pkl"]), zip(&["model.pt2"]), zip(&["x.npy"])];
    let errors = files.map(|file| read(&file).unwrap_err().to_string());
    expect![[r#"
        this is a TorchScript file
        this is a torch.save file, such as a state dict or a checkpoint
        this is a zip with a model inside
        this is a set of NumPy arrays (.npz)"#]]
    .assert_eq(&errors.iter().filter_map(|error| error.split(", not a model").next()).join("\n"));
    expect![[r#"
        this is a TorchScript file, not a model that tosaic reads
          help: export the module that it was made from with torch.export, or convert this file to ONNX:
            model = torch.jit.load("model.pt").eval()
            torch.onnx.export(model, (example_input,), "model.onnx", dynamo=False)
        this is a torch.save file, such as a state dict or a checkpoint, not a model that tosaic reads
          help: build the model in Python, load these weights into it, and export it:
            program = torch.export.export(model.eval(), (example_input,))
            torch.export.save(program, "model.pt2")"#]]
    .assert_eq(&errors[..2].join("\n"));
}

#[test]
fn damage_and_excess_are_named() {
    let whole = zipped(&unpacked("rows/embedding"));
    let weight = member(&mut unpacked("rows/embedding"), "weight_0").clone();
    let mut flipped = whole.clone();
    flipped[whole.windows(weight.len()).position(|bytes| bytes == weight).unwrap()] ^= 1;
    let axes = r#"{"as_int":1},"#.repeat(20);
    let files = [
        whole[..whole.len() / 2].to_vec(),
        flipped,
        edited("rows/embedding", "weights_config.json", r#""as_int": 5"#, r#""as_int": 6"#),
        edited("rows/embedding", "weights_config.json", r#""as_int": 5"#, r#""as_int": 99999999999"#),
        edited("rows/exp", "model.json", r#"{"as_int":3}"#, r#"{"as_int":99999999999}"#),
        edited("rows/exp", "model.json", r#""sizes":["#, &format!(r#""sizes":[{axes}"#)),
        edited("models/streaming", "model.json", r#""b_hidden":{"dtype":7"#, r#""b_hidden":{"dtype":9"#),
        edited("rows/exp", "model.json", r#""major":8"#, r#""major":9"#),
    ];
    let errors = files.map(|file| read(&file).unwrap_err().to_string());
    expect![[r#"
        the archive is damaged: it is cut short, or no whole zip (invalid Zip archive: No CDFH found)
        the archive is damaged: `data/weights/weight_0`: Invalid checksum
        the archive is damaged: `data/weights/weight_0`: it lacks the elements that a tensor's sizes and strides ask for
        `data/weights/weight_0` is too large
          limit: a file unpacks to at most 16 times its size, and 512 MiB more
        `x_0` is too large
          limit: a tensor has at most 2^30 elements
        the rank of `x_0` is too large
          limit: a tensor has at most 16 axes
        the archive is damaged: v5 is not both an input node and exactly one input port
        the archive has version 9 of PyTorch's export schema, and tosaic reads version 8"#]].assert_eq(&errors.iter().filter_map(|error| error.split("\n  help").next()).join("\n"));
}

#[test]
fn an_unread_argument_and_an_unexpected_type_are_refused() {
    let problem = |old, new| {
        let graph = read(&edited("rows/leaky_relu", "model.json", old, new)).unwrap().graph;
        let Op::Opaque(_, refusal) = &graph[graph.outputs[0].value].op else { panic!("{graph}") };
        refusal.problem.clone()
    };
    assert_eq!(problem("negative_slope", "tilt"), "has the argument `tilt`, which tosaic does not support");
    assert_eq!(
        problem(r#"{"as_int":3}"#, r#"{"as_int":5}"#),
        "would give f32[5,4], where PyTorch gave f32[3,4]"
    );
}

#[test]
fn a_size_that_is_too_large_is_told_the_limit() {
    let file = edited("rows/max_pool1d", "model.json", r#""as_ints":["#, r#""as_ints":[2000000000,"#);
    let graph = read(&file).unwrap().graph;
    let limit = "limit: a size or a count is at most 2^30, and this is 2000000000";
    assert!(
        graph
            .nodes()
            .any(|(_, node)| matches!(&node.op, Op::Opaque(_, why) if why.to_string().contains(limit)))
    );
}

#[test]
fn a_pickle_may_name_nothing_but_tensors() {
    let mut archive = unpacked("models/weights_2_8");
    let file = member(&mut archive, "weights/model.pt");
    let mut saved = members(file);
    *member(&mut saved, "data.pkl") = b"\x80\x02cfractions\nFraction\n)R.".to_vec();
    *file = zipped(&saved);
    let error = read(&zipped(&archive)).unwrap_err().to_string();
    assert_eq!(error, "the archive holds a pickled `fractions.Fraction`, which is no plain tensor");
}

/// Either an error or a sound graph, and no panic.
fn survives(members: &Members) {
    if let Ok(imported) = read(&zipped(members)) {
        assert_eq!(imported.graph.verify(), Ok(()));
    }
}

/// Changes one number, or puts another value's name in the place of one.
fn damage(json: &mut Vec<u8>, (place, other, number): (Index, Index, &str)) {
    let text = str::from_utf8(json).unwrap();
    let spans = |key: &str, ends: &[char]| {
        let starts = text.match_indices(key).map(|(at, _)| at + key.len());
        starts.map(|start| start..start + text[start..].find(ends).unwrap()).collect_vec()
    };
    let names = spans(r#""as_tensor":{"name":""#, &['"']);
    let numbers =
        [r#""as_int":"#, r#""as_ints":["#, r#""dtype":"#].map(|key| spans(key, &[',', '}', ']'])).concat();
    let (span, new) = match number {
        "" => (place.get(&names), &text[other.get(&names).clone()]),
        _ => (place.get(&numbers), number),
    };
    *json = [&text[..span.start], new, &text[span.end..]].concat().into_bytes();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_programs_never_panic(
        row in select(rows().map(|(_, row)| row.name()).collect_vec()),
        changes in prop::collection::vec(
            (any::<Index>(), any::<Index>(), select(&["", "", "0", "1", "-1", "2", "7", "-9", "4097", "1073741824", "-9223372036854775808"])),
            1..4,
        ),
    ) {
        let mut members = unpacked(&format!("rows/{row}"));
        changes.into_iter().for_each(|change| damage(member(&mut members, "model.json"), change));
        survives(&members);
    }

    #[test]
    fn damaged_pickles_never_panic(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut archive = unpacked("models/weights_2_8");
        let file = member(&mut archive, "weights/model.pt");
        let mut saved = members(file);
        let pickle = member(&mut saved, "data.pkl");
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(pickle) = byte);
        *file = zipped(&saved);
        survives(&archive);
    }
}
