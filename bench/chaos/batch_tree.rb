# frozen_string_literal: true

module ChaosRun
  # The shape of the nested batches that a Filling job makes. A path begins with the bid of the outermost.
  module BatchTree
    # The last is added by the one before it.
    MEMBERS = %w[plain retried adding added].freeze
    CHILDREN_BY_DEPTH = [2, 1, 0].freeze

    class << self
      def children(path) = Array.new(CHILDREN_BY_DEPTH[path.count("/") - 1]) { "#{path}/#{_1}" }

      def below(path) = children(path).flat_map { [_1, *below(_1)] }

      def members(path) = MEMBERS.map { "#{path}##{_1}" }

      def members_with_childrens(path) = [path, *below(path)].flat_map { members(_1) }

      def root(bid) = "#{bid}/top"
    end
  end
end
