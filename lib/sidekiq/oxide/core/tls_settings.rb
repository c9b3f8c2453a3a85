# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Translates `ssl_params`, which are meant for OpenSSL, into PEM text and switches for rustls.
      class TlsSettings
        HONOURED = %i[ca_file ca_path cert key extra_chain_cert verify_mode verify_hostname min_version].freeze

        def initialize(params)
          @params = params.to_h.compact
          unknown = @params.keys - HONOURED
          refuse unknown.first, "only #{HONOURED.join(", ")} are supported" if unknown.any?
          if [OpenSSL::SSL::TLS1_3_VERSION.to_s, "TLS1_3"].include?(@params[:min_version].to_s)
            refuse :min_version, "TLS 1.2 is always allowed"
          end
          refuse :cert, "cert and key go together" if @params.key?(:cert) != @params.key?(:key)
        end

        def to_h
          verify_peer = @params[:verify_mode] != OpenSSL::SSL::VERIFY_NONE
          verify_hostname = @params[:verify_hostname] != false
          { verify_peer:, verify_hostname:, roots: (roots if verify_peer), **system_paths, cert:, key: }
        end

        private

        # OpenSSL reads both, so a variable that replaces one leaves the other in use.
        def system_paths
          { system_file: ENV.fetch("SSL_CERT_FILE", OpenSSL::X509::DEFAULT_CERT_FILE),
            system_folder: ENV.fetch("SSL_CERT_DIR", OpenSSL::X509::DEFAULT_CERT_DIR) }
        end

        def roots
          file = convert(:ca_file) { |path| OpenSSL::X509::Certificate.load_file(path.to_s) }
          # OpenSSL reads only the files that are named by their subject's hash.
          folder = convert(:ca_path) do |path|
            names = Dir.children(path).grep(/\A\h{8}\.\d+\z/)
            names.flat_map { OpenSSL::X509::Certificate.load_file(File.join(path, _1)) }
          end
          [*file, *folder].map(&:to_pem).join if file || folder
        end

        def cert
          convert(:cert) do |cert|
            own = cert.is_a?(String) ? OpenSSL::X509::Certificate.new(contents(cert)) : cert
            [own, *@params[:extra_chain_cert]].map(&:to_pem).join
          end
        end

        def key = convert(:key) { |key| (key.is_a?(String) ? OpenSSL::PKey.read(contents(key)) : key).private_to_pem }

        # redis-client takes a path or the text itself.
        def contents(text) = File.exist?(text) ? File.read(text) : text

        def convert(name)
          yield @params[name] if @params.key?(name)
        rescue SystemCallError, OpenSSL::OpenSSLError => e
          refuse name, e.message
        end

        def refuse(name, reason)
          raise ConfigurationError, "sidekiq-oxide cannot honour the Redis option ssl_params[:#{name}]: #{reason}"
        end
      end
    end
  end
end
