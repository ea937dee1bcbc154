//! The confusion matrix.

use std::fmt;

/// How often each true class (the rows) was predicted as each class (the columns).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfusionMatrix {
    names: Vec<String>,
    counts: Vec<Vec<usize>>,
}

impl ConfusionMatrix {
    /// Counts the pairs. Label `i` stands for the class `names[i]`.
    #[track_caller]
    pub fn new(truth: &[usize], predicted: &[usize], names: &[impl AsRef<str>]) -> Self {
        super::check_lengths("confusion matrix", truth.len(), predicted.len());
        let classes = names.len();
        let mut counts = vec![vec![0; classes]; classes];
        for (&actual, &guess) in truth.iter().zip(predicted) {
            let label = actual.max(guess);
            assert!(
                label < classes,
                "confusion matrix: label {label} is out of range for {classes} classes"
            );
            counts[actual][guess] += 1;
        }
        Self { names: names.iter().map(|name| name.as_ref().to_owned()).collect(), counts }
    }

    /// The names of the classes.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The counts, as `counts()[truth][predicted]`.
    pub fn counts(&self) -> &[Vec<usize>] {
        &self.counts
    }
}

impl fmt::Display for ConfusionMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CORNER: &str = "true \\ predicted";
        let longest = self.names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let digits = self.counts.iter().flatten().max().map_or(0, |most| most.to_string().len());
        let (margin, width) = (longest.max(CORNER.len()), longest.max(digits));
        write!(f, "{CORNER:>margin$}")?;
        self.names.iter().try_for_each(|name| write!(f, "  {name:>width$}"))?;
        for (name, row) in self.names.iter().zip(&self.counts) {
            write!(f, "\n{name:>margin$}")?;
            row.iter().try_for_each(|count| write!(f, "  {count:>width$}"))?;
        }
        writeln!(f)
    }
}
