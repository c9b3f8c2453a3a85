# frozen_string_literal: true

require "tsort"
require_relative "ruby_source"

# Holds lib/ to the shape that ARCHITECTURE.md describes. A part is a folder of lib/sidekiq/oxide together with the file
# of the same name, or such a file alone.
class RubyLayers
  GEM = "Sidekiq::Oxide"
  # What the core may use beside itself.
  BENEATH_CORE = %w[configuration errors native version].freeze
  # Apps rescue the errors by names that lie directly under the gem's.
  UNRELATED_NAMES = %w[errors native version].freeze
  # A documented name keeps each of these out of its feature's folder.
  HOMES = { "batch_set" => "batch", "cancelled_job" => "cancellation", "cron_manager" => "cron",
            "raw_payload" => "core" }.freeze
  # A job's options, and the fields that features add to its payload.
  FEATURE_FIELD = /\A(oxide_\w+|unique_\w+|encrypt|expires_in|rerun|max_runtime|report_after|context_fields|bid)\z/

  Use = Data.define(:from, :to, :place) do
    def upward? = from == "core" && !BENEATH_CORE.include?(to)
  end

  def initialize(root)
    @root = File.expand_path(root)
    @sources = Dir["#{@root}/**/*.rb"].map { RubySource.new(_1) }
    @defined = @sources.flat_map { _1.namespaces + _1.constants }.to_set
    @errors = @sources.select { part_of(_1.path) == "errors" }.flat_map { _1.namespaces + _1.constants }
  end

  def faults = misnamed + features_in_core + circles

  private

  def relative(path) = path.delete_prefix("#{@root}/")

  def top_of(path) = relative(path)[/\A\w+/]

  def part_of(path) = top_of(path).then { HOMES.fetch(_1, _1) }

  def plain(name) = name.delete_prefix("#{GEM}::").gsub("::", "/").delete("_").downcase

  def misnamed
    @sources.reject { UNRELATED_NAMES.include?(part_of(_1.path)) }.flat_map do |source|
      own = "#{plain(relative(source.path).delete_suffix(".rb"))}/"
      names = (source.namespaces + source.constants).grep(/\A#{GEM}::/o).to_h { [_1, "#{plain(_1)}/"] }
      strays = names.reject { |_name, path| own.start_with?(path) || path.start_with?(own) }.keys
      strays.map { "#{relative(source.path)} defines #{_1}, which belongs in another file" }
    end
  end

  def features_in_core
    fields = @sources.select { part_of(_1.path) == "core" }.flat_map do |source|
      found = source.strings.select { |text, _line| FEATURE_FIELD.match?(text) }
      found.map { |text, line| "#{relative(source.path)}:#{line} names #{text}" }
    end
    fields + uses.select(&:upward?).map { "#{_1.place} names #{_1.to}" }
  end

  # The core's uses of features are reported already, and would put every part in one circle.
  def circles
    edges = uses.reject(&:upward?).uniq { [_1.from, _1.to] }.group_by(&:from)
    each_used = ->(part, &block) { edges.fetch(part, []).map(&:to).each(&block) }
    TSort.strongly_connected_components(edges.method(:each_key), each_used).reject(&:one?).map do |circle|
      links = circle.flat_map { edges[_1] }.select { circle.include?(_1.to) }
      ["A circle:", *links.map { "#{_1.from} -> #{_1.to} (#{_1.place})" }].join("\n  ")
    end
  end

  def uses
    @uses ||= @sources.flat_map do |source|
      named = source.references.map { [part_named(_1), _1.line] }
      required = source.required_paths.map { |path, line| [(part_of(path) if path.start_with?("#{@root}/")), line] }
      others = (named + required).select { |part, _line| part && part != part_of(source.path) }
      others.map { |part, line| Use.new(part_of(source.path), part, "#{relative(source.path)}:#{line}") }
    end
  end

  # Ruby looks a name up in each scope around it, from the inside out.
  def part_named(reference)
    scopes = Enumerator.produce(reference.scope.to_s) { _1.rpartition("::").first }.take_while { !_1.empty? }
    scope = scopes.find { @defined.include?("#{_1}::#{reference.name[/\A\w+/]}") }
    top = [*scope, reference.name].join("::")[/\A#{GEM}::\w+/o] or return
    @errors.include?(top) ? "errors" : parts[plain(top)]
  end

  def parts = @parts ||= @sources.to_h { [plain(top_of(_1.path)), part_of(_1.path)] }
end
