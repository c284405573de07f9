#pragma once

#include <string_view>

namespace assay {

inline constexpr std::string_view kProfilePageStyle = R"css(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1b2029; --faint: #5d6675; --rule: #e3e6eb; --role: #8b94a3;
}
@media (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191d24; --ink: #e5e8ed; --faint: #9aa3b2; --rule: #2b313b; }
}
.role-embed { --role: #b5a642; }
.role-attn_qkv { --role: #3b82d6; }
.role-attention { --role: #e8833a; }
.role-attn_out { --role: #63c3e0; }
.role-mlp { --role: #2fa37c; }
.role-experts { --role: #86bb4a; }
.role-router { --role: #d9566b; }
.role-head { --role: #a877d9; }

body {
  max-width: 1040px; margin: 0 auto; padding: 32px 20px; background: var(--page); color: var(--ink);
  font: 14px/1.5 system-ui, sans-serif;
}
h1 { margin: 0; font-size: 24px; line-height: 1.25; overflow-wrap: anywhere; }
h2 { margin: 0 0 16px; font-size: 19px; }
h3 { margin: 28px 0 4px; font-size: 15px; }
p { margin: 4px 0 8px; color: var(--faint); }
section { margin-top: 24px; padding: 24px; border: 1px solid var(--rule); border-radius: 12px; background: var(--card); }
summary { margin-top: 8px; color: var(--faint); cursor: pointer; }

.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); gap: 12px; margin: 0 0 12px; }
.figures div { padding: 10px 14px; border-radius: 8px; background: var(--page); }
dt { color: var(--faint); font-size: 12px; }
dd { margin: 0; font-size: 21px; font-weight: 600; }

.stack { display: flex; gap: 1px; height: 22px; margin-top: 16px; border-radius: 6px; overflow: hidden; }
.stack i, .legend i { background: var(--role); }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin-top: 8px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; white-space: nowrap; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; border-bottom: 1px solid var(--rule); text-align: left; }
th { color: var(--faint); font-size: 12px; font-weight: 500; }
tbody tr:hover { background: var(--page); }
.number { text-align: right; }
.barred td:first-child { width: 28%; }
.bar { width: 22%; min-width: 80px; }
.bar i { display: block; height: 10px; border-radius: 2px; background: color-mix(in srgb, var(--role) 35%, transparent); }
.bar i i { background: var(--role); }

svg { display: block; width: 100%; min-width: 720px; }
svg text { fill: var(--ink); font-size: 12.5px; }
svg .tick { fill: var(--faint); font-size: 12px; }
.middle { text-anchor: middle; }
.end { text-anchor: end; }
.grid { stroke: var(--rule); }
.roof { stroke: var(--ink); stroke-width: 2; stroke-linecap: round; }
.leader { stroke: var(--role); stroke-dasharray: 2 3; opacity: 0.7; }
circle, rect { fill: var(--role); stroke: var(--card); }
)css";

}  // namespace assay
