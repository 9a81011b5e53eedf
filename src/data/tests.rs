//! Data as people save it gives the clean file's samples, or a message that names the cause.

use std::fs::File;

use expect_test::{Expect, expect};
use graph::{DType, Tensor, Type, npz};
use itertools::Itertools;

use super::*;
use crate::error::Error;

fn slot(name: &str, index: usize, dtype: DType, shape: &[usize]) -> Slot {
    Slot { name: name.into(), index, ty: Type::new(dtype, shape), channels_last: false, codes: None }
}

fn image() -> Slot {
    slot("image", 0, DType::F32, &[1, 1, 2, 2])
}

/// `first`, `first + 1` and so on.
fn ramp(dtype: DType, shape: &[usize], first: i64) -> Tensor {
    Tensor::ints(shape, (first..).take(shape.iter().product()).collect()).cast(dtype)
}

fn floats(shape: &[usize]) -> Tensor {
    ramp(DType::F32, shape, 0)
}

fn values(data: &Data, slots: &[Slot], purpose: Purpose) -> Result<Vec<Vec<f64>>> {
    let samples = data.bind(slots, slots.last().unwrap().index + 1, purpose)?;
    let sample = |index| Ok(samples.get(index)?.iter().flat_map(Tensor::values).collect());
    (0..samples.count()).map(sample).collect()
}

fn from_npz(arrays: &[(&str, Tensor)], slots: &[Slot], purpose: Purpose) -> Result<Vec<Vec<f64>>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    npz::write(file.as_file(), arrays.iter().map(|(name, tensor)| (*name, tensor))).unwrap();
    let message = |error: Error| error.to_string().replace(file.path().to_str().unwrap(), "DATA");
    values(&Data::open(&file).unwrap(), slots, purpose).map_err(message)
}

fn check_refusal(arrays: &[(&str, Tensor)], slots: &[Slot], message: Expect) {
    message.assert_eq(&from_npz(arrays, slots, Purpose::Inference).unwrap_err());
}

const TWO_SAMPLES: [[f64; 4]; 2] = [[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]];

#[test]
fn samples_may_be_stacked_or_batched_or_lack_a_lone_channel() {
    for shape in [&[2, 1, 1, 2, 2][..], &[2, 1, 2, 2], &[1, 2, 1, 2, 2], &[2, 2, 2]] {
        assert_eq!(from_npz(&[("x", floats(shape))], &[image()], Purpose::Inference).unwrap(), TWO_SAMPLES);
    }
    assert_eq!(
        from_npz(&[("x", floats(&[1, 2, 2]))], &[image()], Purpose::Inference).unwrap(),
        TWO_SAMPLES[..1]
    );
}

#[test]
fn results_are_arranged_as_the_samples_were() {
    for (given, all) in
        [(&[1, 1, 2, 2][..], &[1, 10][..]), (&[5, 1, 2, 2], &[5, 10]), (&[5, 1, 1, 2, 2], &[5, 1, 10])]
    {
        let data = Data::from_samples([vec![Array(floats(given))]]);
        assert_eq!(data.bind(&[image()], 1, Purpose::Inference).unwrap().shape_of_all(&[1, 10]), all);
    }
}

#[test]
fn labels_are_left_aside() {
    let arrays =
        [("y", ramp(DType::I64, &[2], 0)), ("x", floats(&[2, 1, 2, 2])), ("onehot", floats(&[2, 10]))];
    assert_eq!(from_npz(&arrays, &[image()], Purpose::Calibration).unwrap(), TWO_SAMPLES);
}

#[test]
fn names_outrank_order() {
    let slots = [slot("ids", 0, DType::I64, &[1, 1]), slot("mask", 1, DType::I64, &[1, 1])];
    let (seven, nine) = (ramp(DType::I32, &[1, 1], 7), ramp(DType::I32, &[1, 1], 9));
    for (keys, expected) in
        [(["a", "b"], [7.0, 9.0]), (["mask", "ids"], [9.0, 7.0]), (["mask", "b"], [9.0, 7.0])]
    {
        let arrays = [(keys[0], seven.clone()), (keys[1], nine.clone())];
        assert_eq!(from_npz(&arrays, &slots, Purpose::Inference).unwrap(), [expected], "{keys:?}");
    }
}

#[test]
fn an_unused_input_may_be_given_or_left_out() {
    let used = [slot("b", 1, DType::F32, &[1])];
    let (unused, given) = (("arr_0", ramp(DType::F32, &[1], 1)), ("arr_1", ramp(DType::F32, &[1], 2)));
    assert_eq!(from_npz(&[unused, given.clone()], &used, Purpose::Inference).unwrap(), [[2.0]]);
    assert_eq!(from_npz(&[given], &used, Purpose::Inference).unwrap(), [[2.0]]);
}

#[test]
fn calibration_fills_a_short_batch_and_a_run_refuses_it() {
    let (arrays, slots) = ([("x", floats(&[3, 1]))], [slot("x", 0, DType::F32, &[2, 1])]);
    assert_eq!(from_npz(&arrays, &slots, Purpose::Calibration).unwrap(), [[0.0, 1.0], [2.0, 0.0]]);
    check_refusal(
        &arrays,
        &slots,
        expect![[r#"
        input `x` (float32 [2, 1]) cannot take `x` (float32 [3, 1])
          help: give the input's shape, or a multiple of 2 along its first axis"#]],
    );
}

#[test]
fn a_channels_last_input_takes_either_order() {
    let slots = [Slot { channels_last: true, ..slot("x", 0, DType::F32, &[1, 1, 3, 2]) }];
    let read = |shape: &[usize]| from_npz(&[("x", floats(shape))], &slots, Purpose::Calibration).unwrap();
    assert_eq!(read(&[1, 1, 3, 2]), [[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]]);
    assert_eq!(read(&[1, 2, 1, 3]), [[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]]);
}

#[test]
fn what_is_ambiguous_or_wrong_is_named() {
    let pair = [("noisy", floats(&[2, 1, 2, 2])), ("clean", floats(&[2, 1, 2, 2]))];
    check_refusal(
        &pair,
        &[image()],
        expect![[r#"
        DATA has several arrays that fit input `image` (float32 [1, 1, 2, 2]): `noisy` (float32 [2, 1, 2, 2]), `clean` (float32 [2, 1, 2, 2])
          help: save the one that is meant under the key `image`; if they are all samples, numpy.stack them"#]],
    );
    check_refusal(
        &[("x", ramp(DType::U8, &[2, 1, 2, 2], 0))],
        &[image()],
        expect![[r#"
        input `image` (float32 [1, 1, 2, 2]) cannot take `x` (uint8 [2, 1, 2, 2]) of DATA
          help: save the floats that the model's preprocessing gives"#]],
    );
    check_refusal(
        &[("x", floats(&[2, 4, 4, 3]))],
        &[slot("x", 0, DType::F32, &[1, 3, 4, 4])],
        expect![[r#"
        input `x` (float32 [1, 3, 4, 4]) cannot take `x` (float32 [2, 4, 4, 3]) of DATA
          help: the array has its channels last: move them, as numpy.moveaxis(x, -1, 1) does"#]],
    );
    check_refusal(
        &[("x", floats(&[0, 1, 2, 2]))],
        &[image()],
        expect!["the data has no samples for input `image` (float32 [1, 1, 2, 2])"],
    );
    check_refusal(
        &[("x", ramp(DType::I64, &[1], 300))],
        &[slot("x", 0, DType::U8, &[1])],
        expect!["input `x` (uint8 [1]) cannot hold the 300 of sample 0"],
    );
    let two = [slot("a", 0, DType::F32, &[1, 2]), slot("b", 1, DType::F32, &[1, 3])];
    check_refusal(
        &[("a", floats(&[4, 2])), ("b", floats(&[5, 3]))],
        &two,
        expect![
            "the inputs have unequal numbers of samples: 4 for `a` (float32 [1, 2]), 5 for `b` (float32 [1, 3])"
        ],
    );
    check_refusal(
        &[("a", floats(&[4, 2]))],
        &two,
        expect![[r#"
        the model takes `a` (float32 [1, 2]), `b` (float32 [1, 3]), but DATA has `a` (float32 [4, 2])
          help: give one array for each input, in order or under the input's name"#]],
    );
}

#[test]
fn a_folder_is_read_in_natural_order() {
    let folder = folder_of(&[
        ("10.npy", ramp(DType::F32, &[1, 2, 2], 4)),
        ("2.npy", floats(&[1, 1, 2, 2])),
        ("labels.npy", ramp(DType::I64, &[2], 0)),
        ("._2.npy", floats(&[7, 7])),
    ]);
    assert_eq!(values(&Data::open(&folder).unwrap(), &[image()], Purpose::Inference).unwrap(), TWO_SAMPLES);
}

#[test]
fn images_take_the_size_order_and_type_of_the_input() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("cats")).unwrap();
    ::image::RgbImage::from_pixel(8, 6, [255, 0, 51].into()).save(folder.path().join("cats/a.png")).unwrap();
    let read = |dtype, shape: &[usize]| {
        let samples =
            values(&Data::open(&folder).unwrap(), &[slot("x", 0, dtype, shape)], Purpose::Calibration);
        samples.unwrap().concat().into_iter().map(|x| x as f32).collect_vec()
    };
    assert_eq!(read(DType::F32, &[1, 3, 1, 2]), [1.0, 1.0, 0.0, 0.0, 0.2, 0.2]);
    assert_eq!(read(DType::U8, &[1, 2, 1, 3]), [255.0, 0.0, 51.0, 255.0, 0.0, 51.0]);
    assert_eq!(read(DType::U8, &[1, 1, 1, 2]), [82.0, 82.0]);
}

fn folder_of(files: &[(&str, Tensor)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, tensor) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        npz::write_npy(File::create(path).unwrap(), tensor).unwrap();
    }
    folder
}

fn notes(data: &Data, slots: &[Slot], purpose: Purpose) -> String {
    data.bind(slots, slots.len(), purpose).unwrap().notes().join("\n")
}

fn twins() -> [Slot; 2] {
    [slot("a", 0, DType::F32, &[1, 1]), slot("b", 1, DType::F32, &[1, 1])]
}

fn number(value: i64) -> Tensor {
    ramp(DType::F32, &[1, 1], value)
}

#[test]
fn a_folder_for_each_sample_gives_them_all() {
    let files = [("0/a.npy", 1), ("0/b.npy", 2), ("1/a.npy", 3), ("1/b.npy", 4)];
    let folder = folder_of(&files.map(|(name, value)| (name, number(value))));
    let data = Data::open(&folder).unwrap();
    assert_eq!(values(&data, &twins(), Purpose::Inference).unwrap(), [[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(notes(&data, &twins(), Purpose::Inference), "");
}

#[test]
fn an_archive_that_was_zipped_again_keeps_its_meaning() {
    for [second, first] in [["arr_1", "arr_0"], ["data/arr_1", "data/arr_0"], ["data/b", "data/a"]] {
        let arrays = [(second, number(2)), (first, number(1))];
        assert_eq!(from_npz(&arrays, &twins(), Purpose::Inference).unwrap(), [[1.0, 2.0]], "{first}");
    }
}

#[test]
fn a_colour_image_is_not_three_grey_ones() {
    assert!(from_npz(&[("x", floats(&[2, 3, 2, 2]))], &[image()], Purpose::Calibration).is_err());
}

#[test]
fn what_was_assumed_is_noted() {
    let of_folder = |files: &[(&str, Tensor)], slots: &[Slot]| {
        let folder = folder_of(files);
        notes(&Data::open(&folder).unwrap(), slots, Purpose::Calibration)
    };
    let quantized = Slot { codes: Some(DType::I16), ..slot("x", 0, DType::F32, &[1, 1]) };
    let all = [
        of_folder(&[("left.npy", number(1)), ("right.npy", number(2))], &twins()),
        of_folder(&[("a.npy", number(1)), ("a_2.npy", number(2))], &twins()[..1]),
        of_folder(&[("x.npy", floats(&[3, 1]))], &[slot("x", 0, DType::F32, &[2, 1])]),
        of_folder(&[("x.npy", ramp(DType::I16, &[1, 1], 0))], &[quantized]),
    ];
    expect![[r#"
        by their order alone, `left` (float32 [1, 1]) feeds `a`, `right` (float32 [1, 1]) feeds `b`; the inputs' names as keys would settle it
        only the files that are named after an input are read, and not `a_2` (float32 [1, 1])
        input `x` (float32 [2, 1]) is given 3 rows, so its last batch is filled up from the first
        the integers for `x` are taken as its quantized codes"#]].assert_eq(&all.join("\n"));
}

#[test]
fn bytes_may_be_given_as_the_floats_that_they_are_normalised_to() {
    let read = |samples: &[Tensor]| {
        let data = Data::from_samples(samples.iter().map(|sample| vec![Array(sample.clone())]));
        let data = data.normalised_by(Some(Pixels::new([100.0], [50.0])));
        values(&data, &[slot("x", 0, DType::U8, &[1, 2])], Purpose::Inference).map_err(|it| it.to_string())
    };
    let pair = |values: [f32; 2]| Tensor::floats(&[1, 2], values.into());
    assert_eq!(read(&[pair([-1.0, 4.0])]).unwrap(), [[50.0, 255.0]]);
    expect![[r#"
        input `x` (uint8 [1, 2]) is given the float 200, but its bytes stand for -2.000 to 3.100
          help: if the data is bytes, save it as uint8; if it is normalised, check --mean and --std"#]]
    .assert_eq(&read(&[pair([0.0, 200.0])]).unwrap_err());
    expect![[r#"
        input `x` (uint8 [1, 2]) is given both an array (float32 [1, 2]) and an array (uint8 [1, 2])
          help: save all samples as floats, or all as integers"#]]
    .assert_eq(&read(&[pair([0.0, 1.0]), ramp(DType::U8, &[1, 2], 0)]).unwrap_err());
}

#[test]
fn an_image_is_turned_upright_and_cropped_about_its_centre() {
    use ::image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
    // A little-endian TIFF header with one tag: orientation 6, a quarter turn to the right.
    const TURNED: &[u8] = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let file = tempfile::Builder::new().suffix(".png").tempfile().unwrap();
    let mut encoder = PngEncoder::new(file.as_file());
    encoder.set_exif_metadata(TURNED.to_vec()).unwrap();
    encoder.write_image(&[1, 2, 3, 4, 5, 6, 7, 8], 4, 2, ExtendedColorType::L8).unwrap();
    let read =
        values(&Data::open(&file).unwrap(), &[slot("x", 0, DType::U8, &[1, 1, 2, 2])], Purpose::Inference);
    assert_eq!(read.unwrap(), [[6.0, 2.0, 7.0, 3.0]]);
}

fn noise() -> ::image::RgbImage {
    ::image::RgbImage::from_fn(32, 32, |x, y| [(x * y * 37) as u8, (x * 91) as u8, y as u8].into())
}

#[test]
fn each_common_format_of_image_is_read() {
    let (folder, slots) = (tempfile::tempdir().unwrap(), [slot("x", 0, DType::U8, &[1, 3, 1, 1])]);
    let formats = ["bmp", "gif", "PNG", "ppm", "tif", "webp"];
    for format in formats {
        let image = ::image::RgbImage::from_pixel(2, 2, [255, 0, 51].into());
        image.save(folder.path().join(format!("a.{format}"))).unwrap();
    }
    let read = values(&Data::open(&folder).unwrap(), &slots, Purpose::Calibration);
    assert_eq!(read.unwrap(), formats.map(|_| [255.0, 0.0, 51.0]));
}

#[test]
fn an_image_that_is_cut_short_is_refused() {
    let (folder, slots) = (tempfile::tempdir().unwrap(), [slot("x", 0, DType::U8, &[1, 3, 4, 4])]);
    for format in ["bmp", "gif", "jpg", "png", "ppm", "tif", "webp"] {
        let path = folder.path().join(format!("a.{format}"));
        noise().save(&path).unwrap();
        let whole = std::fs::read(&path).unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            values(&Data::open(&path).unwrap(), &slots, Purpose::Calibration)
        };
        assert!(read(&whole[..whole.len() * 3 / 4]).is_err(), "{format}");
        // A phone appends a video to its photograph.
        assert_eq!(read(&[&whole[..], b"\xff\xdavideo"].concat()).unwrap(), read(&whole).unwrap());
    }
}

#[cfg(unix)]
#[test]
fn what_holds_no_samples_is_counted_and_does_not_stop_the_rest() {
    let (folder, slots) = (tempfile::tempdir().unwrap(), [slot("x", 0, DType::U8, &[1, 3, 4, 4])]);
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("b.heic"), "").unwrap();
    let error = Data::open(&folder).unwrap_err().to_string();
    assert!(error.contains("it has no samples, and holds b.heic\n  help: tosaic reads"), "{error}");

    std::fs::create_dir(path("album.jpg")).unwrap();
    noise().save(path("album.jpg/a.png")).unwrap();
    for (link, target) in [("gone.png", "nowhere"), ("circle", "."), (".#lock", "nowhere")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    let samples = Data::open(&folder).unwrap().bind(&slots, 1, Purpose::Calibration).unwrap();
    assert_eq!(samples.count(), 1);
    expect![
        "3 of the 4 files in the data's folder hold no samples, and are left out: b.heic, circle, gone.png"
    ]
    .assert_eq(&samples.notes().next().unwrap());
}

/// Writes 16-bit PCM byte by byte, as the format's description has it.
fn save_sound(path: &Path, rate: u32, channels: u16, codes: &[i16]) {
    let (bytes, frame) = (2 * codes.len() as u32, 2 * channels);
    let header: [&[u8]; 10] = [
        b"RIFF",
        &(36 + bytes).to_le_bytes(),
        b"WAVEfmt \x10\0\0\0\x01\0",
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(rate * u32::from(frame)).to_le_bytes(),
        &frame.to_le_bytes(),
        b"\x10\0",
        b"data",
        &bytes.to_le_bytes(),
    ];
    let samples = codes.iter().flat_map(|code| code.to_le_bytes());
    std::fs::write(path, header.concat().into_iter().chain(samples).collect_vec()).unwrap();
}

#[test]
fn a_sound_is_cut_into_pieces_of_the_inputs_length() {
    let file = tempfile::Builder::new().suffix(".WAV").tempfile().unwrap();
    save_sound(file.path(), 8000, 2, &(1..=7).flat_map(|frame| [frame, 3 * frame]).collect_vec());
    let read = |dtype, shape: &[usize]| {
        values(&Data::open(&file).unwrap(), &[slot("x", 0, dtype, shape)], Purpose::Inference)
    };
    for shape in [&[3][..], &[1, 3], &[1, 1, 3], &[1, 3, 1]] {
        assert_eq!(read(DType::I16, shape).unwrap(), [[2.0, 4.0, 6.0], [8.0, 10.0, 12.0]]);
    }
    let planar = [1.0, 2.0, 3.0, 3.0, 6.0, 9.0, 4.0, 5.0, 6.0, 12.0, 15.0, 18.0];
    assert_eq!(read(DType::I16, &[2, 2, 3]).unwrap(), [planar]);
    assert_eq!(read(DType::I16, &[1, 3, 2]).unwrap()[1], [4.0, 12.0, 5.0, 15.0, 6.0, 18.0]);
    assert_eq!(read(DType::F32, &[1, 9]).unwrap()[0][6..], [14.0 / 32768.0, 0.0, 0.0]);
    assert!(read(DType::F32, &[1, 49, 10]).unwrap_err().to_string().contains("takes a waveform"));
}

#[test]
fn sounds_need_one_rate_and_give_way_to_their_features() {
    let (folder, slots) = (tempfile::tempdir().unwrap(), [slot("x", 0, DType::F32, &[1, 2])]);
    save_sound(&folder.path().join("a.wav"), 8000, 1, &[1, 2]);
    save_sound(&folder.path().join("b.wav"), 16000, 1, &[1, 2]);
    let read = || values(&Data::open(&folder).unwrap(), &slots, Purpose::Calibration);
    assert!(read().unwrap_err().to_string().contains("b.wav has 16000 Hz"));
    npz::write_npy(File::create(folder.path().join("a.npy")).unwrap(), &floats(&[1, 2])).unwrap();
    assert_eq!(read().unwrap(), [[0.0, 1.0]]);
}
