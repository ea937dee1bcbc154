//! Writes an instruction out as lines.

use smallvec::SmallVec;

use super::{Line, Pick, Script, Spot, Sum};
use crate::cpu::nest::{self, Axis, Nest};
use crate::cpu::run::{Address, Step};
use crate::program::{Epilogue, Fold, Formula, Instruction, Kind};
use crate::simd::{self, Element, MAX_LANES, Order};

/// No instruction with more results, or more points in all, is worth trying.
const MOST_RESULTS: usize = 128;
const MOST_POINTS: usize = 4096;
/// The cycles that a kernel takes to get going.
const SETUP_CYCLES: usize = 60;

/// An instruction in the terms of a line. Operands go by their numbers.
struct Outline<'a> {
    first: Option<usize>,
    /// One if its sources are added up, two if their products are, and otherwise none.
    factors: usize,
    others: std::ops::Range<usize>,
    formula: Formula,
    summed: Nest,
    /// Each operand's offset at each result.
    offsets: Vec<SmallVec<[usize; 2]>>,
    addresses: &'a [Address],
}

/// Lines with their picks, and the cycles that they take.
#[derive(Default)]
struct Draft {
    lines: Vec<Line>,
    picks: Vec<Pick>,
    cycles: usize,
}

impl<T: Element> Script<T> {
    /// Appends an instruction if it is quicker here than as `step`, and says whether it was.
    pub fn take(&mut self, instruction: &Instruction, step: &Step<T>) -> bool {
        let Some(outline) = Outline::of(instruction, &step.addresses) else { return false };
        let most = SETUP_CYCLES + step.kernel.cycles();
        let drafts = [None, Some([1, 2]), Some([2, 1])].map(|dots| outline.draft::<T>(dots, most));
        let Some(draft) = drafts.into_iter().flatten().min_by_key(|draft| draft.cycles) else {
            return false;
        };
        let lines = self.lines.len()..self.lines.len() + draft.lines.len();
        self.instructions.push((lines, self.picks.len()));
        self.lines.extend(draft.lines);
        self.picks.extend(draft.picks);
        true
    }
}

impl<'a> Outline<'a> {
    fn of(instruction: &Instruction, addresses: &'a [Address]) -> Option<Self> {
        let points = instruction.extents.iter().try_fold(1_usize, |all, &len| all.checked_mul(len));
        points.filter(|points| (1..=MOST_POINTS).contains(points))?;
        let (first, factors, formula) = match instruction.kind {
            Kind::Map(formula) => ((formula != Formula::Zero).then_some(1), 0, formula),
            Kind::Reduce(Fold::Sum) => (None, 1, Formula::Copy),
            Kind::Reduce(Fold::Dot) => (None, 2, Formula::Copy),
            Kind::Contract { addend, epilogue, .. } => {
                let formula = match epilogue {
                    Epilogue::None => Formula::Copy,
                    Epilogue::Unary(function) => Formula::Unary(function),
                    Epilogue::Chain(function) => Formula::Chain(function),
                };
                (addend.then_some(3), 2, formula)
            }
            _ => return None,
        };
        let (summed, kept): (Nest, Nest) =
            nest::axes_of(instruction).into_iter().partition(|axis| axis.strides[0] == 0);
        let kept = Some(nest::streamline(kept, 0)).filter(|it| nest::points(it) <= MOST_RESULTS)?;
        Some(Self {
            first,
            factors,
            others: first.unwrap_or(factors) + 1..addresses.len(),
            formula,
            summed: nest::streamline(summed, 1),
            offsets: (0..addresses.len()).map(|operand| nest::offsets(&kept, operand)).collect(),
            addresses,
        })
    }

    /// The lines, unless they take more than `most` cycles. With `dots`, the sum runs along vectors
    /// of those two operands, of which only the second moves within a line.
    fn draft<T>(&self, dots: Option<[usize; 2]>, most: usize) -> Option<Draft> {
        let depth = match (dots, &self.summed[..]) {
            (None, _) => nest::points(&self.summed),
            (_, &[Axis { len, strides: [_, 1, 1, ..] }]) if self.factors == 2 => len,
            _ => return None,
        };
        let (lanes, mut draft, mut start) = (simd::lanes::<T>(), Draft::default(), 0);
        while start < self.offsets[0].len() {
            let ends = start + 2..=self.offsets[0].len().min(start + lanes);
            let fits = |&end: &usize| self.fit_one_line(start..end, dots, lanes);
            let results = start..ends.take_while(fits).last().unwrap_or(start + 1);
            // Terms wait for one another.
            draft.cycles += 10 + 2 * self.others.len();
            draft.cycles += match dots {
                Some(_) => 16 + results.len().div_ceil(4) * (6 + 3 * depth.div_ceil(lanes)),
                None => depth * self.factors * 2,
            };
            if draft.cycles > most {
                return None;
            }
            start = results.end;
            self.write_line::<T>(results, dots, depth, &mut draft)?;
        }
        Some(draft)
    }

    fn fit_one_line(
        &self,
        results: std::ops::Range<usize>,
        dots: Option<[usize; 2]>,
        lanes: usize,
    ) -> bool {
        self.offsets.iter().enumerate().all(|(operand, offsets)| {
            let offsets = &offsets[results.clone()];
            let move_by = |step: usize| offsets.windows(2).all(|pair| pair[0] + step == pair[1]);
            match dots {
                _ if operand == 0 => move_by(1),
                Some([still, _]) if operand == still => move_by(0),
                Some([_, moving]) if operand == moving => {
                    offsets[1].checked_sub(offsets[0]).is_some_and(move_by)
                }
                _ => offsets.iter().max() < offsets.iter().min().map(|it| it + lanes).as_ref(),
            }
        })
    }

    /// Fails if an address is too large for a line to hold.
    fn write_line<T>(
        &self,
        results: std::ops::Range<usize>,
        dots: Option<[usize; 2]>,
        depth: usize,
        draft: &mut Draft,
    ) -> Option<()> {
        let narrow = |number: usize| u32::try_from(number).ok();
        let spot = |operand: usize, offset: usize| {
            let Address { memory, offset: start, .. } = self.addresses[operand];
            Some(Spot { memory: narrow(memory)?, offset: narrow(start + offset)? })
        };
        let offsets = |operand: usize| &self.offsets[operand][results.clone()];
        let mut pick = |operand: usize, offsets: &[usize], term: usize| {
            let least = *offsets.iter().min()?;
            let positions: SmallVec<[_; MAX_LANES]> = offsets.iter().map(|it| it - least).collect();
            let from = spot(operand, least + term)?;
            draft.picks.push(Pick { from, order: Order::new::<T>(&positions) });
            Some(())
        };

        self.first.into_iter().try_for_each(|operand| pick(operand, offsets(operand), 0))?;
        let sum = if let Some(factors @ [_, moving]) = dots {
            factors.into_iter().try_for_each(|it| pick(it, &offsets(it)[..1], 0))?;
            let pitch = offsets(moving).get(1).map_or(0, |next| next - offsets(moving)[0]);
            Sum::Dots { depth: narrow(depth)?, pitch: narrow(pitch)? }
        } else {
            let terms = [1, 2].map(|operand| nest::offsets(&self.summed, operand));
            for term in 0..depth {
                (1..=self.factors).try_for_each(|it| pick(it, offsets(it), terms[it - 1][term]))?;
            }
            match self.factors {
                2 => Sum::Products(narrow(depth)?),
                factors => Sum::Terms(narrow(depth * factors)?),
            }
        };
        self.others.clone().try_for_each(|operand| pick(operand, offsets(operand), 0))?;
        draft.lines.push(Line {
            has_first: self.first.is_some(),
            sum,
            others: self.others.len() as u8,
            formula: self.formula,
            to: spot(0, offsets(0)[0])?,
            count: results.len() as u8,
        });
        Some(())
    }
}
