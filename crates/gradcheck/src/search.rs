//! Chooses the lines along which an input is checked.

use std::ops::Range;
use std::sync::OnceLock;

use rand::RngExt;
use tapegrad_autodiff::{Rng, seeded};
use tapegrad_kernels::threads;

use crate::judge::{Finding, Judge};
use crate::report::Verdict;
use crate::subject::{Function, Line, Subject};

/// The fewest entries that are worth a thread and a plan of their own.
const ENTRIES_PER_TASK: usize = 64;
/// The quick mode checks inputs up to this size entry by entry.
const SMALL: usize = 16;
/// How many random directions must agree before a range of entries does.
const DIRECTIONS: usize = 2;
/// The quick mode gives up on an input after this many bisections, or this many wrong entries.
const BISECTIONS: usize = 64;
const WRONG_ENTRIES: usize = 4;
/// How many undecided entries of an input are tried again op by op, which is slow.
const RETRIES: usize = 64;

/// How thorough a check is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effort {
    pub quick: bool,
    pub seed: u64,
}

type Findings = Vec<(Range<usize>, Finding)>;

/// A weight that is far from zero, so that no entry escapes notice.
pub(crate) fn random_weight(rng: &mut Rng) -> f64 {
    let uniform: f64 = rng.random_range(-1.0..1.0);
    uniform + 0.5_f64.copysign(uniform)
}

/// The findings for ranges that cover the entries of `subject`, in order.
pub(crate) fn search(subject: &Subject<'_>, effort: Effort) -> Findings {
    let (judge, len) = (Judge::new(subject), subject.point.len());
    let mut findings = match effort.quick && len > SMALL {
        true => bisect(&judge, &mut *(subject.function)(), len, &mut seeded(effort.seed)),
        false => each_entry(&judge, subject),
    };
    let undecided = findings
        .iter_mut()
        .filter(|(range, it)| range.len() == 1 && it.verdict == Verdict::Imprecise);
    for (range, finding) in undecided.take(RETRIES) {
        finding
            .retry_by_ops(&*(subject.function)(), Line { start: range.start, direction: &[1.0] });
    }
    findings
}

fn one_entry(
    judge: &Judge<'_, '_>,
    function: &mut dyn Function,
    index: usize,
) -> (Range<usize>, Finding) {
    (index..index + 1, judge.judge(function, Line { start: index, direction: &[1.0] }))
}

fn each_entry(judge: &Judge<'_, '_>, subject: &Subject<'_>) -> Findings {
    let len = subject.point.len();
    let tasks = (len / ENTRIES_PER_TASK).clamp(1, 4 * threads::available());
    let shares: Vec<OnceLock<Findings>> = (0..tasks).map(|_| OnceLock::new()).collect();
    threads::for_each(tasks, &|task| {
        let (mut function, share) =
            ((subject.function)(), task * len / tasks..(task + 1) * len / tasks);
        shares[task]
            .get_or_init(|| share.map(|index| one_entry(judge, &mut *function, index)).collect());
    });
    shares.into_iter().filter_map(OnceLock::into_inner).flatten().collect()
}

/// Halves each range that does not agree, the worst and smallest first, down to single entries.
fn bisect(
    judge: &Judge<'_, '_>,
    function: &mut dyn Function,
    len: usize,
    rng: &mut Rng,
) -> Findings {
    let mut try_range = |range: Range<usize>| {
        if range.len() == 1 {
            return one_entry(judge, function, range.start);
        }
        let mut tries = 0;
        loop {
            let direction: Vec<f64> = range.clone().map(|_| random_weight(rng)).collect();
            let finding = judge.judge(function, Line { start: range.start, direction: &direction });
            tries += 1;
            if tries == DIRECTIONS || finding.verdict != Verdict::Agrees {
                return (range, finding);
            }
        }
    };
    let mut findings = vec![try_range(0..len)];
    for _ in 0..BISECTIONS {
        let failed = |(range, finding): &&(Range<usize>, Finding)| {
            range.len() == 1 && finding.verdict.is_failure()
        };
        let open = findings
            .iter()
            .enumerate()
            .filter(|(_, (range, finding))| range.len() > 1 && finding.verdict != Verdict::Agrees);
        let next =
            open.min_by_key(|(_, (range, finding))| (!finding.verdict.is_failure(), range.len()));
        let Some((position, _)) =
            next.filter(|_| findings.iter().filter(failed).count() < WRONG_ENTRIES)
        else {
            break;
        };
        let Range { start, end } = findings[position].0;
        let middle = start.midpoint(end);
        let halves = [try_range(start..middle), try_range(middle..end)];
        findings.splice(position..=position, halves);
    }
    findings
}
