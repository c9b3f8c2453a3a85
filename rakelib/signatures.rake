# frozen_string_literal: true

# `rbs validate` checks only that the signatures agree with one another. This holds them against the code.
module Signatures
  module_function

  # One line for each method of lib/ that sig/ lacks or declares with other parameters, and for each that only sig/ has.
  def mismatches
    declared = methods_in(Dir["sig/**/*.rbs"].flat_map { RBS::Parser.parse_signature(File.read(_1)).last })
    texts = Dir["lib/**/*.rb"].map { File.read(_1, encoding: "UTF-8") }
    defined = methods_in(RBS::Prototype::RB.new.tap { |source| texts.each { source.parse(_1) } }.decls)
    wrong = defined.filter_map do |name, definition|
      next "#{name} has no signature" unless declared.key?(name)

      "#{name} has other parameters than its signature" unless same_parameters?(definition, declared[name])
    end
    wrong + stale(declared.keys - defined.keys, texts.join)
  end

  # RBS sees no method of the extension, of a Data or a Struct, of a setting, or that is delegated.
  def stale(names, code)
    unseen = ["Native", *code.scan(/(\w+) = (?:Data.define|Struct.new)/).flatten]
    made = code.scan(/(?:define\(|def_delegators? ).*/).join(" ").scan(/:(\w+[?!]?)/).flatten
    names.filter_map do |name|
      *owners, method = name.split(/::|[#.]/)
      "#{name} has only a signature" unless owners.intersect?(unseen) || made.include?(method.chomp("="))
    end
  end

  def methods_in(members, owner = nil)
    members.each_with_object({}) do |member, methods|
      case member
      when RBS::AST::Declarations::Class, RBS::AST::Declarations::Module
        methods.merge!(methods_in(member.members, [*owner, member.name].join("::")))
      when RBS::AST::Members::MethodDefinition, RBS::AST::Members::Attribute
        methods["#{owner}#{member.kind == :instance ? "#" : "."}#{member.name}"] = member
      end
    end
  end

  # A method with `*` or `...` only passes its arguments on, so its signature may say more.
  def same_parameters?(definition, signature)
    return true unless [definition, signature].all?(RBS::AST::Members::MethodDefinition)

    function = definition.overloads.first.method_type.type
    return true if function.rest_positionals || function.rest_keywords

    signature.overloads.any? { |overload| shape(overload.method_type.type) == shape(function) }
  end

  def shape(function)
    [function.required_positionals.size, function.optional_positionals.size,
     function.required_keywords.keys.sort, function.optional_keywords.keys.sort]
  end
end

desc "Check that every method has a signature, with the same parameters"
task :signatures do
  require "rbs"
  mismatches = Signatures.mismatches
  abort mismatches.join("\n") if mismatches.any?
end
