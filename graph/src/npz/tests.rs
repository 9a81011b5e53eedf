//! Files put together by hand from NumPy's description of the format.

use std::io::Cursor;

use tempfile::NamedTempFile;

use super::*;

fn npy(descriptor: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': '{descriptor}', 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

fn zipped(method: CompressionMethod, members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, SimpleFileOptions::DEFAULT.compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn refusal(bytes: &[u8]) -> String {
    read(file(bytes).path()).unwrap_err().problem.to_string()
}

#[test]
fn every_type_is_read_in_both_byte_orders() {
    let cases: [(&str, &[u8], DType, f64); 8] = [
        ("|b1", &[1], DType::Bool, 1.0),
        ("|u1", &[200], DType::U8, 200.0),
        ("|i1", &[200], DType::I8, -56.0),
        ("<u2", &[0xfe, 0xff], DType::I32, 65534.0),
        (">i2", &[0xff, 0xfe], DType::I16, -2.0),
        ("<f2", &[0x00, 0x3e], DType::F16, 1.5),
        (">f4", &[0x3f, 0xc0, 0, 0], DType::F32, 1.5),
        ("<f8", &[0, 0, 0, 0, 0, 0, 0xf8, 0x3f], DType::F32, 1.5),
    ];
    for (descriptor, data, dtype, value) in cases {
        let arrays = read(file(&npy(descriptor, "False", "", data)).path()).unwrap();
        assert_eq!(arrays[0].1, Tensor::full(dtype, &[], value), "{descriptor}");
    }
}

#[test]
fn a_row_is_the_same_however_it_is_stored() {
    let plain = npy("|i1", "False", "2, 3", &[1, 2, 3, 4, 5, 6]);
    let fortran = npy("|i1", "True", "2, 3", &[1, 4, 2, 5, 3, 6]);
    let stored = zipped(CompressionMethod::Stored, &[("x.npy", plain.clone())]);
    let deflated = zipped(CompressionMethod::Deflated, &[("x.npy", fortran.clone())]);
    for bytes in [plain, fortran, stored, deflated] {
        let file = file(&bytes);
        let row = list(&file).unwrap()[0].open().unwrap().read(3, &[3]).unwrap();
        assert_eq!(row, Tensor::ints(&[3], vec![4, 5, 6]).cast(DType::I8));
    }
}

#[test]
fn what_is_written_is_read_back_in_order() {
    let types =
        [DType::F32, DType::F16, DType::I64, DType::I32, DType::I16, DType::I8, DType::U8, DType::Bool];
    let values = Tensor::floats(&[2, 2], vec![0.0, -1.0, 2.5, 100.0]);
    let arrays = types.map(|dtype| (dtype.to_string(), values.cast(dtype)));
    let mut file = NamedTempFile::new().unwrap();
    write(&mut file, arrays.iter().map(|(name, tensor)| (name.as_str(), tensor))).unwrap();
    assert_eq!(read(&file).unwrap(), arrays);
}

#[test]
fn strings_are_listed_but_not_read() {
    let labels = npy("<U1", "False", "1,", b"a\0\0\0");
    assert_eq!(list(file(&labels)).unwrap()[0].dtype(), None);
    assert!(refusal(&labels).contains("not plain numbers"));
}

#[test]
fn bad_files_are_named_for_their_fault() {
    assert!(refusal(b"x,y\n1,2\n").contains("neither a .npy nor a .npz"));
    assert!(refusal(&npy("<f4", "False", "99999999999,", &[0; 4])).contains("too few bytes"));
    assert!(refusal(&npy("<f4", "False", "0, 99999999999, 99999999999", &[])).contains("too few bytes"));
    assert!(refusal(&zipped(CompressionMethod::Stored, &[("data.pkl", vec![0])])).contains("torch.save"));
    let mut flipped = zipped(CompressionMethod::Stored, &[("x.npy", npy("|u1", "False", "4,", b"abcd"))]);
    let at = flipped.windows(4).position(|window| window == b"abcd").unwrap();
    flipped[at] ^= 1;
    assert!(refusal(&flipped).contains("damaged"));
}
