"""Files, pages and messages: what every stage needs, and nothing about nuclei."""
