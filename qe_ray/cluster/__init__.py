"""The only package that imports Ray.

Ray reads its safety settings when first imported. So modules here import it inside functions, or are themselves
imported only within `session.connect`.
"""
