# frozen_string_literal: true

require "prism"

# What one Ruby file defines, names and requires.
class RubySource
  # `scope` is the full name of the class or module around it.
  Reference = Data.define(:name, :scope, :line)

  # The full names of its classes and modules, and of its other constants.
  attr_reader :namespaces, :constants

  attr_reader :path, :references

  # Each is the text and its line.
  attr_reader :strings, :required_paths

  def initialize(path)
    @path = path
    @namespaces, @constants, @references, @strings, @required_paths = Array.new(5) { [] }
    visit(Prism.parse_file(path).value, nil)
  end

  private

  def visit(node, scope)
    note(node, scope)
    case node
    when Prism::ClassNode, Prism::ModuleNode then visit_namespace(node, scope)
    when Prism::ConstantPathNode then nil
    else node.compact_child_nodes.each { visit(_1, scope) }
    end
  end

  def visit_namespace(node, scope)
    @namespaces << (name = [*scope, node.constant_path.slice].join("::"))
    visit(node.superclass, scope) if node.is_a?(Prism::ClassNode) && node.superclass
    visit(node.body, name) if node.body
  end

  def note(node, scope)
    line = node.location.start_line
    case node
    in Prism::ConstantReadNode | Prism::ConstantPathNode then @references << Reference.new(node.slice, scope, line)
    in Prism::ConstantWriteNode then @constants << [*scope, node.name].join("::")
    in Prism::StringNode then @strings << [node.unescaped, line]
    in Prism::CallNode[name: :require_relative, arguments: { arguments: [Prism::StringNode => target] }]
      @required_paths << [File.expand_path("#{target.unescaped}.rb", File.dirname(path)), line]
    else nil
    end
  end
end
