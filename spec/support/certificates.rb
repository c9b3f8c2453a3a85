# frozen_string_literal: true

require "openssl"
require "tmpdir"

# A private CA, and one certificate for both ends of a loopback connection.
class Certificates
  attr_reader :ca_file, :cert_file, :key_file

  # Without extensions, a certificate is X.509 version 1.
  def initialize(dir, extensions: { "subjectAltName" => "IP:127.0.0.1,DNS:localhost" })
    dir = Dir.mktmpdir("certificates", dir)
    ca_key, key = Array.new(2) { OpenSSL::PKey::EC.generate("prime256v1") }
    ca = sign("Test CA", ca_key, nil, ca_key, "basicConstraints" => "critical,CA:TRUE")
    cert = sign("localhost", key, ca, ca_key, extensions)
    @ca_file, @cert_file, @key_file = { ca:, cert:, key: }.map do |name, object|
      File.join(dir, "#{name}.pem").tap { |path| File.write(path, object.to_pem) }
    end
  end

  private

  def sign(name, key, issuer, issuer_key, extensions)
    cert = OpenSSL::X509::Certificate.new
    cert.version = extensions.empty? ? 0 : 2
    cert.serial = rand(1..(2**32))
    cert.subject = OpenSSL::X509::Name.parse("/CN=#{name}")
    cert.issuer = (issuer || cert).subject
    cert.public_key = key
    cert.not_before = Time.now - 60
    cert.not_after = Time.now + 3600
    extensions.each { |oid, value| cert.add_extension(OpenSSL::X509::ExtensionFactory.new.create_extension(oid, value)) }
    cert.sign(issuer_key, "SHA256")
  end
end
