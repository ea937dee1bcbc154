//! Files as people save them.

use rand::RngExt;
use tapegrad_data::{ColumnKind, DataError, DecimalMark, Table, TableEncoding, TableReader};

use crate::assert_refused;

pub const CLEAN: &str = "\
age,income,city,buys
34,52000.5,Zürich,yes
41,1234.25,\"Paris, FR\",no
,-980.125,Rome,yes
29,12,Rome,no
";

pub fn read(bytes: impl AsRef<[u8]>) -> Result<Table<f64>, DataError> {
    TableReader::default().read_from(bytes.as_ref())
}

/// A table of the given column and a constant one.
fn column(name: &str, cells: impl IntoIterator<Item = impl ToString>) -> Table<f64> {
    let rows: String = cells.into_iter().map(|cell| cell.to_string() + ",0\n").collect();
    read(format!("{name},zero\n{rows}")).unwrap()
}

fn kind(name: &str, cells: impl IntoIterator<Item = impl ToString>) -> ColumnKind {
    column(name, cells).columns().next().unwrap().1
}

#[test]
fn other_ways_of_saving_give_the_clean_result() {
    let clean = read(CLEAN).unwrap().with_target("buys").unwrap();
    let encoding = TableEncoding::fit(&clean).unwrap();
    let expected = encoding.classification(&clean).unwrap();
    let semicolons = CLEAN.replace(',', ";").replace("Paris;", "Paris,");
    let texts = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', " , ").replace("Paris , ", "Paris,"),
        CLEAN.to_uppercase(),
        CLEAN.replace("age,income", "'age','income'"),
        CLEAN.replace('ü', "u\u{308}"),
        CLEAN.replace("-980.125", "−980.125").replace("52000.5", "\"$52,000.50\""),
        CLEAN.replace("-980.125", "(980.125)").replace(",12,", ",1200%,"),
        CLEAN.replace("\n,", "\nN/A,"),
        format!("Customers, by city\n\n{CLEAN}"),
        format!("Customers,,,\nRows,4,,\n,,,\n{CLEAN}"),
        format!("Person,,Shop,\n{CLEAN}"),
        format!("sep=,\n{CLEAN}"),
        format!("{CLEAN}Total,52266.625,,\n"),
        CLEAN.replace("buys\n", "buys\nyears,CHF,,\n"),
        semicolons.replace(';', "\t"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234", "1.234").replace("52000", "52\u{a0}000"),
        semicolons,
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let binaries = [utf16, crate::arrays::gzip(CLEAN.as_bytes())];
    for bytes in texts.map(String::into_bytes).into_iter().chain(binaries) {
        let shown = String::from_utf8_lossy(&bytes);
        let data = read(&bytes).and_then(|table| encoding.classification(&table));
        let data = data.unwrap_or_else(|error| panic!("{error}\n{shown}"));
        assert_eq!(data.inputs().to_vec(), expected.inputs().to_vec(), "{shown}");
        assert_eq!(data.labels(), expected.labels(), "{shown}");
    }
}

#[test]
fn faults_are_named_with_their_line_under_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let with_row = |row: &str| {
            let text = format!("Title\n\nx,note\n1,\"two\nlines\"\n\n{row}\n3,\"c\"\n4,d\n");
            read(text.replace('\n', end)).and_then(|table| table.numbers("x"))
        };
        assert_eq!(with_row("2,b").unwrap(), [1.0, 2.0, 3.0, 4.0]);
        assert_refused(with_row("2"), &["line 7", "1 cell", "\"note\""]);
        assert_refused(with_row("2,b,c"), &["line 7", "\"c\" is left over"]);
        assert_refused(with_row("two,b"), &["line 7, column \"x\": \"two\" is not a number"]);
        assert_refused(with_row("inf,b"), &["line 7", "\"inf\""]);
        assert_refused(with_row("2,\"b"), &["line 7", "quote"]);
    }
    assert_refused(read("x,y\n1,a\n2,\"b\n3,c\n"), &["line 3", "quote"]);
    assert_refused(read(""), &["empty"]);
    assert_refused(read("x,y\n"), &["no rows"]);
    assert_refused(read("x,y,z\n1,2\n3,4\n"), &["line 2", "\"z\""]);
    assert_refused(read(crate::arrays::FROM_NUMPY), &["save the table as CSV"]);
}

#[test]
fn an_old_encoding_must_be_named() {
    let bytes = b"n,city\n1,Rome\n2,Z\xfcrich\n";
    assert_refused(read(bytes), &["line 3", "UTF-8", "windows-1252"]);
    let reader = TableReader { encoding: Some("windows-1252".into()), ..Default::default() };
    assert_eq!(reader.read_from::<f32>(&bytes[..]).unwrap().texts("city").unwrap()[1], "Zürich");
}

#[test]
fn an_ambiguous_number_is_settled_by_its_neighbours_or_refused() {
    let x = |text: &str| read(text).and_then(|table| table.numbers("x"));
    assert_eq!(x("x;y\n1.234;0,5").unwrap(), [1234.0]);
    assert_eq!(x("x;y\n1.234;0.5").unwrap(), [1.234]);
    assert_eq!(x("x,y\n1.234,5").unwrap(), [1.234]);
    assert_eq!(x("x\n1,5\n2,5").unwrap(), [1.5, 2.5]);
    assert_refused(x("x;y\n1.234;5"), &["line 2, column \"x\"", "decimal mark"]);
    assert_refused(x("x;y\n1,5;1\n2,5;1\n3.5;1"), &["line 4", "decimal comma"]);
    let late = x(&format!("x;y\n{}2,5;1", "7;1\n".repeat(2000))).unwrap();
    assert_eq!(late[1999..], [7.0, 2.5]);
    let reader = TableReader { decimal_mark: Some(DecimalMark::Comma), ..Default::default() };
    let table = reader.read_from::<f32>(&b"x;y\n1.234;5"[..]).unwrap();
    assert_eq!(table.numbers("x").unwrap(), [1234.0]);
}

#[test]
fn headers_are_told_from_data() {
    let names = |text: &str| {
        let table = read(text).unwrap();
        (table.columns().map(|(name, _)| name).collect::<Vec<_>>().join("|"), table.len())
    };
    assert_eq!(names("5.1,3.5,a\n4.9,3.0,b"), ("column 1|column 2|column 3".into(), 2));
    assert_eq!(names("0,1,2,label\n4,9,3,b\n5,5,1,a"), ("0|1|2|label".into(), 2));
    assert_eq!(names(",x\n0,4\n1,5"), ("column 1|x".into(), 2));
    assert_eq!(names("Title,\ncap,ring\nred,no\ntan,yes"), ("cap|ring".into(), 2));
    assert_eq!(names("x,x,X\n1,5,3"), ("x|x (2)|X".into(), 1));
    assert_eq!(read("x,X\n1,5").unwrap().numbers("X").unwrap(), [5.0]);
}

#[test]
fn a_stray_word_never_makes_categories() {
    for (rows, distinct) in [(3, 3), (40, 2), (500, 500)] {
        for place in [0, rows - 1] {
            let cell =
                |row| if row == place { "oops".into() } else { format!("{}", row % distinct) };
            let table = column("x", (0..rows).map(cell));
            assert_eq!(table.columns().next(), Some(("x", ColumnKind::Number)));
            assert_refused(table.numbers("x"), &[&format!("line {}", place + 2), "oops"]);
            assert_refused(table.with_target("x"), &["oops"]);
        }
    }
    assert_eq!(kind("doors", ["2", "3", "4", "5more"].repeat(9)), ColumnKind::Category);
}

#[test]
fn identifiers_and_dates_are_recognised() {
    for name in ["id", "PassengerId", "customer_ID", "Unnamed: 0", ""] {
        assert_eq!(kind(name, 100..200), ColumnKind::Identifier, "{name}");
    }
    assert_eq!(kind("acid", 100..200), ColumnKind::Number);
    assert_eq!(kind("name", (0..50).map(|i| format!("N{i}"))), ColumnKind::Identifier);
    assert_eq!(kind("Date", 45000..45100), ColumnKind::Date);
    for date in ["2024-01-31", "1/31/24", "31.01.2024", "2024-01-31T09:30:00Z", "31 Jan 2024"] {
        assert_eq!(kind("when", [date; 5]), ColumnKind::Date, "{date}");
    }
    for label in ["may", "10-19", "B2"] {
        assert_eq!(kind("group", [label; 5]), ColumnKind::Category, "{label}");
    }
}

#[test]
fn a_long_table_becomes_a_tensor() {
    let rows: String = (0..9000).map(|i| format!("{},n{i},{}\n", 2 * i, 2 * i + 1)).collect();
    let table = read(format!("a,name,b\n{rows}")).unwrap();
    assert_refused(table.clone().into_tensor(), &["line 2, column \"name\""]);
    let tensor = table.ignore(["name"]).unwrap().into_tensor().unwrap();
    assert_eq!(tensor.shape(), [9000, 2]);
    assert_eq!(tensor.to_vec(), (0..18000).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn a_file_large_enough_for_threads_reads_like_a_small_one() {
    const ROWS: usize = 9000;
    let padding = " ".repeat(1000);
    let with_row_5000 = |special: &str| {
        let row = |i| match i {
            5000 => format!("{special}\r\n"),
            _ => format!("{i};c{}{padding}\r\n", i / 100),
        };
        read(format!("x;label\r\n{}", (0..ROWS).map(row).collect::<String>()))
    };
    // A cell of many lines is sure to span two chunks.
    let long_cell = format!("5000;\"{}end\"", format!("line{padding}\n").repeat(600));
    for (special, x, extra_lines) in [("5000,5;c50", 5000.5, 0), (&long_cell, 5000.0, 600)] {
        let table = with_row_5000(special).unwrap();
        let expected = (0..ROWS).map(|i| if i == 5000 { x } else { i as f64 });
        assert!(table.numbers("x").unwrap().into_iter().eq(expected));
        let labels = table.texts("label").unwrap();
        assert!((0..ROWS).all(|i| i == 5000 || labels[i] == format!("c{}", i / 100)));
        assert!(table.lines().eq((0..ROWS).map(|i| i + 2 + usize::from(i > 5000) * extra_lines)));
    }
    let rows: String = (0..ROWS).map(|i| format!("{i};c{padding}\n")).collect();
    assert_eq!(read(format!("x;label\n{rows}Total;\n\n")).unwrap().len(), ROWS);
    assert_refused(with_row_5000("1;2;3"), &["line 5002", "3 cells"]);
    assert_refused(with_row_5000("oops;c").unwrap().numbers("x"), &["line 5002", "oops"]);
}

#[test]
fn numbers_are_rounded_as_the_standard_library_rounds_them() {
    let mut rng = tapegrad_autodiff::seeded(9);
    let mut cell = || {
        let value = rng.random_range(-1.0..1.0) * 10_f64.powi(rng.random_range(-3..17));
        format!("{value:.*}", rng.random_range(0..18))
    };
    let mut cells: Vec<String> = (0..5000).map(|_| cell()).collect();
    cells.extend(["-0", ".5", "-5.", "+7", "1E-3"].map(String::from));
    let expected: Vec<u64> = cells.iter().map(|c| c.parse::<f64>().unwrap().to_bits()).collect();
    let text = format!("x;y\n{};0", cells.join(";0\n"));
    for text in [text.replace('.', ","), text] {
        let numbers = read(text).unwrap().numbers("x").unwrap();
        assert!(numbers.iter().map(|number| number.to_bits()).eq(expected.iter().copied()));
    }
}

#[test]
fn the_fast_parser_takes_only_what_the_general_one_does() {
    // Padding sends a cell the general way. The first rows make both columns numeric.
    let mut rng = tapegrad_autodiff::seeded(3);
    let symbols: Vec<char> = "00112345678999..--,/:+eé".chars().collect();
    let mut text = "fast;general\n".to_owned();
    text.extend((0..100).map(|row| format!("{row}.5;{row}.5\n")));
    for _ in 0..60_000 {
        let len = rng.random_range(1..18);
        let cell: String = (0..len).map(|_| symbols[rng.random_range(0..symbols.len())]).collect();
        text += &format!("{cell}; {cell}\n");
    }
    text += "1;1\n";
    for text in [text.replace('.', "_").replace(',', ".").replace('_', ","), text] {
        let table = read(text).unwrap();
        assert!(table.texts("fast").unwrap() == table.texts("general").unwrap());
    }
}
