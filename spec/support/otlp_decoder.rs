//! Reads an OTLP export request with the official protobuf definitions, and prints it as JSON.

use std::io::Read;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut body = Vec::new();
    std::io::stdin().read_to_end(&mut body)?;
    println!("{}", serde_json::to_string(&ExportTraceServiceRequest::decode(&body[..])?)?);
    Ok(())
}
