albedo: 0.8
gloss: 0.0 # the share of light in the specular lobe: 0 is matte, 1 is metal
roughness: 0.25 # that lobe's width (GGX alpha)
texture: 0.8 # how much darker the darkest patches are: 0 is plain, 1 is black
