# frozen_string_literal: true

# Draws docs/performance.svg from the throughput table beside it: ruby bench/chart.rb

require "erb"

page = File.expand_path("../docs/performance", __dir__)
table = File.read("#{page}.md", encoding: "UTF-8")[/^## Throughput$.*?^## /m]
rows = table.scan(/^\| (.+?) \|.* ([\d.]+) \(([\d.]+)–([\d.]+)\) \|$/).map { |label, *ratios| [label, *ratios.map(&:to_f)] }
left = 260
height = (rows.size * 26) + 44
x = ->(ratio) { (left + (ratio * 440 / rows.map(&:last).max)).round }

bars = rows.each_with_index.map do |(label, median, lowest, highest), index|
  <<~SVG
    <g transform="translate(0 #{(index * 26) + 36})">
      <text x="#{left - 8}" y="14" text-anchor="end">#{ERB::Util.h(label)}</text>
      <rect x="#{left}" width="#{x[median] - left}" height="18" fill="#d9773b"/>
      <path d="M#{x[lowest]} 9H#{x[highest]}" stroke="#222"/>
      <text x="#{x[highest] + 8}" y="14">#{format("%.1f", median)}×</text>
    </g>
  SVG
end

File.write("#{page}.svg", <<~SVG)
  <svg xmlns="http://www.w3.org/2000/svg" width="760" height="#{height}" font-family="sans-serif" font-size="13" fill="#222">
  <rect width="760" height="#{height}" fill="#fff"/>
  <text x="#{x[1] + 6}" y="22">Stock is 1×. A bar is the median, and its line the range.</text>
  #{bars.join}<path d="M#{x[1]} 10V#{height - 8}" stroke="#222" stroke-dasharray="3"/>
  </svg>
SVG
