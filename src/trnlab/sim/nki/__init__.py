"""What `import nki` gives."""
