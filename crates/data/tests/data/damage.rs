//! Every reader gets damaged files. Some are still valid; none may cause a panic.

use std::io::Cursor;

use rand::{RngExt, seq::IndexedRandom};
use tapegrad_autodiff::{Rng, seeded};
use tapegrad_data::arrays::{read_idx_from, read_npy_from, read_npz_from};
use tapegrad_data::{DataError, TableEncoding, TableReader};

use crate::arrays::{FROM_NUMPY, IDX, gzip, npy};
use crate::tables::{CLEAN, read};

fn damaged(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    const SPLINTERS: [&str; 16] = [
        "\"",
        " \"",
        ",",
        ";",
        "\n",
        "\r",
        "\0",
        "-",
        ".",
        "é",
        "(",
        "%",
        "1e38",
        "1e308",
        "0",
        "9999999999",
    ];
    let mut bytes = file.to_vec();
    for _ in 0..rng.random_range(1..5) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..9));
        let patch = match rng.random_range(0..5) {
            0 => (start..end).map(|_| rng.random()).collect(),
            1 => vec![0xff; end - start],
            2 => bytes[start..end].repeat(rng.random_range(0..3)),
            _ => SPLINTERS.choose(rng).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, patch);
    }
    bytes
}

fn survives_damage<V>(file: &[u8], cases: u64, read: impl Fn(&[u8]) -> Result<V, DataError>) {
    assert!(read(file).is_ok());
    let refusals = (0..cases).filter(|&seed| read(&damaged(file, &mut seeded(seed))).is_err());
    assert!(refusals.count() as u64 > cases / 4, "the damage is too mild to test anything");
}

fn refuses_every_truncation<V>(file: &[u8], read: impl Fn(&[u8]) -> Result<V, DataError>) {
    for len in 0..file.len() {
        assert!(read(&file[..len]).is_err(), "accepted the first {len} of {} bytes", file.len());
    }
}

#[test]
fn arrays() {
    let idx = |bytes: &[u8]| read_idx_from::<f32>(bytes);
    for file in [IDX.to_vec(), gzip(IDX)] {
        survives_damage(&file, 2000, idx);
        refuses_every_truncation(&file, idx);
    }
    let (file, single) = (npy("'<f4'", "(2, 3)", &[7; 24]), |b: &[u8]| read_npy_from::<f32>(b));
    survives_damage(&file, 2000, single);
    refuses_every_truncation(&file, single);
    survives_damage(FROM_NUMPY, 300, |bytes| read_npz_from::<f32>(Cursor::new(bytes)));
}

#[test]
fn tables_give_an_error_or_finite_inputs() {
    let long: String = (0..70).map(|i| format!("{i};{i},5;c{};{}\n", i % 3, i % 2)).collect();
    let long = format!("Title\nage;income;city;buys\n{long}");
    let files = [(CLEAN.into(), 1500), (long.into_bytes(), 300), (gzip(CLEAN.as_bytes()), 200)];
    for ((file, cases), target) in files.iter().flat_map(|f| [(f, "buys"), (f, "income")]) {
        survives_damage(file, *cases, |bytes| {
            let table = TableReader::default().read_from::<f32>(bytes)?.with_target(target)?;
            let (train, test) = table.split(0.25, 0)?;
            let encoding = TableEncoding::fit(&train)?;
            assert_eq!(TableEncoding::from_json(&encoding.to_json()).unwrap(), encoding);
            assert!(encoding.inputs(&table)?.values().iter().all(|value| value.is_finite()));
            encoding.warnings(&test)
        });
    }
}

#[test]
fn saved_encodings() {
    let table = read(CLEAN).unwrap().with_target("buys").unwrap();
    let json = TableEncoding::fit(&table).unwrap().to_json();
    survives_damage(json.as_bytes(), 2000, |bytes| {
        TableEncoding::from_json(&String::from_utf8_lossy(bytes))?.inputs(&table)
    });
}
