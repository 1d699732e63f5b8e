"""How our labels layers are drawn. napari's contours are one pixel of the image wide, and so break up when zoomed out.

These are GLSL statements that set `gl_FragColor` for the `texcoord` of one pixel of the screen.
"""

# Of our layers. napari draws a polygon in the making with it too, so the statements below scale it up instead.
OPACITY = 0.4
_OUTLINE_PIXELS = 1.6
_TINT = 0.22

_OUTLINED = """
    vec4 here = $get_data(texcoord);
    vec2 across = dFdx(texcoord) * {width:.2f};
    vec2 down = dFdy(texcoord) * {width:.2f};
    vec4 around = vec4(
        $get_data(clamp(texcoord + across, 0.0, 1.0)).r, $get_data(clamp(texcoord - across, 0.0, 1.0)).r,
        $get_data(clamp(texcoord + down, 0.0, 1.0)).r, $get_data(clamp(texcoord - down, 0.0, 1.0)).r);
    gl_FragColor = $color_transform(here);
    gl_FragColor.a *= around == vec4(here.r) ? {tint:.2f} : {outline:.2f};
"""

# Any colour is near some class's, but no class is striped.
HATCHED = f"""
    gl_FragColor = $color_transform($get_data(texcoord));
    gl_FragColor.rgb *= step(0.5, fract((gl_FragCoord.x + gl_FragCoord.y) / 6.0));
    gl_FragColor.a /= {OPACITY};
"""


def outlined(*, filled: bool, pixel_ratio: float) -> str:
    """A pixel is on an outline if the label differs a little to its side, above or below."""
    return _OUTLINED.format(width=_OUTLINE_PIXELS * pixel_ratio, tint=filled * _TINT / OPACITY, outline=1 / OPACITY)
