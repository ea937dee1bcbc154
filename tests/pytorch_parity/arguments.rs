//! The arguments of one sample. It notes which are read, so that none is silently ignored.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::{Map, Value};
use tapegrad::{Float, Tape, Tensor, Var};

pub fn tensor<T: Float>(json: &Value) -> Tensor<T> {
    let shape: Vec<usize> = serde_json::from_value(json["shape"].clone()).expect("a shape");
    let data = json["data"].as_array().expect("a tensor's data");
    Tensor::from_vec(data.iter().map(|value| T::of(number(value))).collect(), shape)
}

fn number(json: &Value) -> f64 {
    json.as_f64()
        .or(json.as_bool().map(f64::from))
        .unwrap_or_else(|| panic!("{json} is not a number"))
}

/// A list as it is, and anything else as a list of one.
fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

pub struct Arguments<'a, 't, T> {
    pub tape: &'t Tape<T>,
    json: &'a Map<String, Value>,
    /// Each tensor with its argument's name and whether to differentiate by it, in the line's order.
    tensors: Vec<(&'a str, Var<'t, T>, bool)>,
    read: RefCell<HashSet<&'static str>>,
}

impl<'a, 't, T: Float> Arguments<'a, 't, T> {
    pub fn new(tape: &'t Tape<T>, json: &'a Value) -> Self {
        let (json, mut tensors) = (json.as_object().expect("named arguments"), Vec::new());
        for (name, value) in json {
            for item in items(value).iter().filter(|item| item.is_object()) {
                tensors.push((
                    name.as_str(),
                    tape.input(&tensor(item)),
                    item["differentiate"] == true,
                ));
            }
        }
        Self { tape, json, tensors, read: RefCell::default() }
    }

    /// The tensors to differentiate by. Panics if an argument that was given has not been read.
    pub fn finish(self) -> Vec<Var<'t, T>> {
        for (name, value) in self.json {
            let mapped = value.is_null() || self.read.borrow().contains(name.as_str());
            assert!(mapped, "the argument {name} = {value} is not mapped");
        }
        self.tensors.iter().filter(|tensor| tensor.2).map(|tensor| tensor.1).collect()
    }

    /// The argument, unless it is left at PyTorch's default.
    pub fn given(&self, name: &'static str) -> Option<&'a Value> {
        self.read.borrow_mut().insert(name);
        self.json.get(name).filter(|value| !value.is_null())
    }

    pub fn vars(&self, name: &'static str) -> Vec<Var<'t, T>> {
        self.given(name);
        self.tensors.iter().filter(|tensor| tensor.0 == name).map(|tensor| tensor.1).collect()
    }

    /// A tensor, or a number as a scalar.
    pub fn optional(&self, name: &'static str) -> Option<Var<'t, T>> {
        let value = self.given(name)?;
        Some(self.vars(name).pop().unwrap_or_else(|| self.tape.scalar(T::of(number(value)))))
    }

    pub fn var(&self, name: &'static str) -> Var<'t, T> {
        self.optional(name).unwrap_or_else(|| panic!("the argument {name} is missing"))
    }

    /// Whether the argument is a tensor of `"float"`, `"int"` or `"bool"`.
    pub fn has_type(&self, name: &'static str, kind: &str) -> bool {
        self.given(name).is_some_and(|value| value["type"] == kind)
    }

    pub fn float(&self, name: &'static str, default: f64) -> f64 {
        self.given(name).map_or(default, number)
    }

    pub fn flag(&self, name: &'static str) -> bool {
        self.float(name, 0.0) != 0.0
    }

    pub fn int(&self, name: &'static str, default: isize) -> isize {
        self.float(name, default as f64) as isize
    }

    /// A list of integers, a single one as a list, or nothing as an empty list.
    pub fn ints(&self, name: &'static str) -> Vec<isize> {
        self.given(name).map_or(&[][..], items).iter().map(|item| number(item) as isize).collect()
    }

    /// A size for each of `N` axes, from a list of them or from one for all.
    pub fn sizes<const N: usize>(&self, name: &'static str, default: [usize; N]) -> [usize; N] {
        match self.ints(name)[..] {
            [] => default,
            [all] => [all as usize; N],
            ref each => <[isize; N]>::try_from(each)
                .expect("a size for each axis")
                .map(|size| size as usize),
        }
    }

    pub fn text(&self, name: &'static str, default: &'a str) -> &'a str {
        self.given(name).map_or(default, |value| value.as_str().expect("a string"))
    }
}
