//! The methods of `Native::Process` through which Ruby's OpenTelemetry SDK has its say.

use magnus::{Error, Module, RClass, RModule, Ruby, method};

use crate::convert::{from_json, to_json};
use crate::process::Process;

/// What a sampler is told of an open span, or nil if there is no such span.
fn sampling_parameters(ruby: &Ruby, this: &Process, span: String) -> Result<Option<String>, Error> {
    let span = from_json(ruby, &span)?;
    let parameters = this.0.run(ruby, |process| process.sampling_parameters(span))?;
    parameters.map(|parameters| to_json(ruby, &parameters)).transpose()
}

/// Takes the sampler's answer.
fn apply_sampling(ruby: &Ruby, this: &Process, span: String, result: String) -> Result<(), Error> {
    let (span, result) = (from_json(ruby, &span)?, from_json(ruby, &result)?);
    this.0.run(ruby, |process| process.apply_sampling(span, result))
}

/// Takes the attributes of the SDK's resource.
fn apply_resource(ruby: &Ruby, this: &Process, attributes: String) -> Result<(), Error> {
    let attributes = from_json(ruby, &attributes)?;
    this.0.run(ruby, |process| process.apply_resource(attributes))
}

pub fn define(native: RModule) -> Result<(), Error> {
    let class: RClass = native.const_get("Process")?;
    class.define_method("sampling_parameters", method!(sampling_parameters, 1))?;
    class.define_method("apply_sampling", method!(apply_sampling, 2))?;
    class.define_method("apply_resource", method!(apply_resource, 1))
}
