//! Which proxy, if any, serves the endpoint. Left to itself, `ureq` uses any proxy variable for any URL.

use std::net::IpAddr;

use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use super::variables::Variables;

const FOR_HTTP: &[&str] = &["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
/// Ruby's own exporter uses `http_proxy` for HTTPS too, so that may be the only one that an app has set.
const FOR_HTTPS: &[&str] = &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY"];

pub(super) fn from_variables(variables: &Variables, endpoint: &Uri) -> Option<Proxy> {
    let (names, default_port) = if endpoint.scheme_str() == Some("https") { (FOR_HTTPS, 443) } else { (FOR_HTTP, 80) };
    let host = endpoint.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = endpoint.port_u16().unwrap_or(default_port);
    let exemptions = variables.text("no_proxy").or_else(|| variables.text("NO_PROXY")).unwrap_or_default();
    if is_loopback(&host) || exemptions.to_lowercase().split([',', ' ']).any(|entry| exempts(entry, &host, port)) {
        return None;
    }
    names.iter().find_map(|name| read(variables, name))
}

/// The warning does not quote the URL, which may contain a password.
fn read(variables: &Variables, name: &str) -> Option<Proxy> {
    let proxy = Proxy::new(variables.text(name)?).ok();
    let proxy = proxy.filter(|proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https));
    if proxy.is_none() {
        variables.warn(format!("{name} is not used for OTLP: it must be the URL of an HTTP or HTTPS proxy"));
    }
    proxy
}

/// A proxy's loopback is not ours, so it could never reach a collector that runs beside the app.
fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// An entry of `no_proxy` is `*`, an address, a network, or a domain with or without a port.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if let Some((network, prefix)) = entry.split_once('/') {
        return is_in_network(host, network, prefix).unwrap_or(false);
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    let domain = name.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    name == "*" || (!domain.is_empty() && format!(".{host}").ends_with(&format!(".{domain}")))
}

fn is_in_network(host: &str, network: &str, prefix: &str) -> Option<bool> {
    let shared_bits = match (host.parse().ok()?, network.parse().ok()?) {
        (IpAddr::V4(host), IpAddr::V4(network)) => (host.to_bits() ^ network.to_bits()).leading_zeros(),
        (IpAddr::V6(host), IpAddr::V6(network)) => (host.to_bits() ^ network.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(shared_bits >= prefix.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_host(endpoint: &str, pairs: &[(&str, &str)]) -> Option<String> {
        from_variables(&Variables::of(pairs), &endpoint.parse().unwrap()).map(|proxy| proxy.host().to_owned())
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let (secure, plain) = (("HTTPS_PROXY", "http://secure:3128"), ("http_proxy", "plain:3128"));
        assert_eq!(proxy_host("http://collector", &[secure]), None);
        assert_eq!(proxy_host("http://collector", &[secure, plain]).unwrap(), "plain");
        assert_eq!(proxy_host("https://collector", &[secure, plain]).unwrap(), "secure");
        assert_eq!(proxy_host("https://collector", &[("https_proxy", ""), plain]).unwrap(), "plain");
    }

    #[test]
    fn loopback_and_what_no_proxy_names_are_reached_directly() {
        for (endpoint, no_proxy, direct) in [
            ("http://localhost:4318", "", true),
            ("http://[::1]:4318", "", true),
            ("http://otel.corp.test", "*", true),
            ("http://otel.corp.test", "other, Corp.Test", true),
            ("http://otel.corp.test", "*.corp.test", true),
            ("http://otel.corp.test", "orp.test,,.", false),
            ("http://otel.corp.test:4318", ".corp.test:4318", true),
            ("http://otel.corp.test:4318", ".corp.test:80", false),
            ("http://192.0.2.130:4318", "192.0.2.128/25", true),
            ("http://192.0.2.100:4318", "192.0.2.128/25,2001:db8::/32", false),
            ("http://[2001:db8::7]:4318", "2001:db8::/32", true),
        ] {
            let proxy = proxy_host(endpoint, &[("HTTP_PROXY", "proxy:3128"), ("NO_PROXY", no_proxy)]);
            assert_eq!(proxy.is_none(), direct, "{endpoint} with {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_that_we_cannot_speak_to_is_named_and_not_quoted() {
        let variables = Variables::of(&[("ALL_PROXY", "socks5://user:secret@proxy")]);
        assert!(from_variables(&variables, &"http://collector".parse().unwrap()).is_none());
        assert_eq!(
            variables.warnings(),
            ["ALL_PROXY is not used for OTLP: it must be the URL of an HTTP or HTTPS proxy"]
        );
    }
}
