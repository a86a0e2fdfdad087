"""Results for people: console, HTML, Markdown and JUnit."""
