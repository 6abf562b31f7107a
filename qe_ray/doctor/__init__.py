"""What a machine would compute on, and whether it computes rightly. It needs no Ray and no download."""
